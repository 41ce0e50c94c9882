"""A ticket opens one workspace, for a while, and only if the platform signed it."""

import time

from skill_operator.calls.tickets.workspace import Ticket


def test_only_an_unchanged_ticket_in_time_is_taken():
    ticket, now = Ticket("owner", "ws-1"), int(time.time())
    token = ticket.signed(b"old", now + 600)
    assert Ticket.verified(token, [b"new", b"old"]) == ticket
    for refused in (
        ticket.signed(b"other", now + 600),
        ticket.signed(b"old", now - 1),
        token.replace("ws-1", "ws-2"),
        token.replace("owner", "other"),
        token.replace(".0.", ".1."),
        token.replace(str(now + 600), str(now + 601)),
        "",
        "ü.ü.0.1.ü",
    ):
        assert Ticket.verified(refused, [b"new", b"old"]) is None
