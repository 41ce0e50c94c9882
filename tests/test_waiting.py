"""`wait_for` repeats a condition that does not hold yet, but never a call that failed."""

import httpx
import pytest

from tests.harness.site import CallFailed, Site
from tests.harness.waiting import wait_for

CRASHED = 502, {"kind": "crashed"}
DISABLED = 403, {"kind": "disabled"}


class ScriptedSite(Site):
    """Answers each call with the next of the given statuses and bodies."""

    put = runner_log = describe = None

    def __init__(self, *replies):
        self.replies = list(replies)
        super().__init__("http://site.test")

    def connect(self):
        return httpx.Client(base_url=self.url, transport=httpx.MockTransport(self._answer))

    def _answer(self, _):
        status, body = self.replies.pop(0)
        return httpx.Response(status, json=body)


def edition(number):
    return 200, {"edition": number}


def test_a_good_call_is_repeated_until_the_condition_holds():
    site = ScriptedSite(edition(1), edition(1), edition(2))
    wait_for(lambda: site.output("echo", {})["edition"] == 2)
    assert site.replies == []


@pytest.mark.parametrize("call", [Site.output, Site.submit])
def test_a_failed_call_ends_the_wait_at_once(call):
    site = ScriptedSite(CRASHED, edition(2))
    with pytest.raises(CallFailed, match=r"502.*crashed"):
        wait_for(lambda: call(site, "echo", {}))
    assert site.replies == [edition(2)]


def test_only_the_expected_failure_is_waited_out():
    site = ScriptedSite(DISABLED, DISABLED, edition(1), DISABLED, CRASHED, edition(2))
    assert site.wait_output("echo", {}, despite=(403, "disabled")) == {"edition": 1}
    with pytest.raises(CallFailed, match="crashed"):
        site.wait_output("echo", {}, despite=(403, "disabled"))


def test_a_timeout_shows_the_last_failed_assertion():
    def ready():
        raise AssertionError("no pod yet")

    with pytest.raises(AssertionError, match="last saw: no pod yet"):
        wait_for(ready, timeout=0)
