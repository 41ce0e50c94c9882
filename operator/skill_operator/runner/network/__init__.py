"""Makes every connection for a call, so that no rule rests on the cluster's NetworkPolicy.

`sockets.py` answers a call's system calls, and `network.py` joins the parts. A runner loads them
only for a skill with a network grant. The proxy, in `egress/`, shares the rules and their checks.
"""
