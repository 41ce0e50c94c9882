"""The messages to and from a worker. The runner, the gateway and the worker all use this module.

A worker takes calls from the runner's channel and, during a turn, from gateways' connections that
the runner has handed over. A gateway may be newer than a runner, so a change needs new routes.
"""

from __future__ import annotations

import marshal
import struct

HAND_OVER, RESUME = "POST /v1/hand-over", "POST /v1/resume"
HEAD = struct.Struct("!iI")  # a call's number or one of the two commands, and a length
TURN, RECALL = -1, -2  # Descriptors follow the first. The second ends a turn early.
TURN_SECONDS = 0.05  # a worker starts no call later than this in its turn
TURN_OVER = 256  # in the place of an exit status, if the turn left no call for the runner to finish
MOST_LINKS = 64

ANSWER = struct.Struct("!iId")  # the call's number, the length of its stdout, and its seconds
LONGEST = 1 << 16  # of an input or of stdout on a gateway's connection
# What a worker tells the runner before a gateway's call: its link, number, time and request id.
NOTE = b"%d %d %.6f %b\n"
NEXT_CALL = b"\0\2next\0"  # on stderr, between the calls of one turn


def call(number: int, variables: dict[str, str], stdin: bytes) -> bytes:
    request = marshal.dumps((variables, stdin), 4)
    return HEAD.pack(number, len(request)) + request
