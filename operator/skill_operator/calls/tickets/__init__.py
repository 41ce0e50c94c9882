"""The signed tickets with which a runner reaches the gateway. A skill never sees one."""
