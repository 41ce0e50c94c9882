"""What a call with a grant can do with sockets. Every target is one that the test listens on."""

import os
import socket
import subprocess
import sys

import pytest

from skill_operator.runner.sandbox import landlock, support

pytestmark = pytest.mark.skipif(bool(support.unenforced()), reason="needs seccomp and Landlock")

# Runs code, and gives its `result` or the errno that it raised.
PROBE = """
    import ctypes, errno, json, os, select, struct, sys, threading
    from socket import *
    scope = dict(globals(), result="ok")
    try:
        exec(json.load(sys.stdin), scope)
    except OSError as error:
        scope["result"] = errno.errorcode[error.errno]
    print(json.dumps([scope["result"]]))
"""
# One thread connects, while another keeps changing the address to one that is not granted.
RACE = """
libc, done = ctypes.CDLL(None), False
family, here = struct.pack("=H", AF_INET), inet_aton("127.0.0.1")
choices = [family + port.to_bytes(2, "big") + here for port in {ports}]
choices.append(struct.pack("=H", AF_UNIX) + b"/none\\0")
address = ctypes.create_string_buffer(16)

def change():
    while not done:
        for choice in choices:
            ctypes.memmove(address, choice, len(choice))

threading.Thread(target=change).start()
sys.setswitchinterval(1e-5)
results = []
for _ in range(300):
    with socket() as each:
        results.append(libc.connect(each.fileno(), address, 16))
done, result = True, sorted(set(results))
"""


@pytest.fixture
def servers():
    with (
        socket.create_server(("127.0.0.1", 0), backlog=1024) as granted,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        other.setblocking(False)
        yield granted.getsockname(), other.getsockname()
        with pytest.raises(BlockingIOError):
            other.accept()


@pytest.fixture(params=[None, 3], ids=["this kernel", "older kernel"])
def runner(request, start, servers):
    return start(PROBE, abi=request.param, network=True, ports=[servers[0][1]])


def test_no_way_round_the_runner_is_open(runner, servers):
    granted, other = servers
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(other)
        udp.setblocking(False)
        for code, expected in {
            f"create_connection({granted})": "ok",
            f"create_connection({other})": "EACCES",
            f"socket(AF_INET6).connect(('::ffff:127.0.0.1', {other[1]}))": "EACCES",
            f"socket().connect(('0.0.0.0', {other[1]}))": "EACCES",
            f"create_connection({granted}).connect({other})": "EISCONN",
            f"socket().sendto(b'x', MSG_FASTOPEN, {other})": "EPERM",
            f"socket().sendmsg([b'x'], [], MSG_FASTOPEN, {other})": "EPERM",
            "socket().setsockopt(IPPROTO_TCP, 30, 1)": "EPERM",
            "socket().setsockopt(IPPROTO_IP, IP_OPTIONS, bytes(4))": "EPERM",
            "socket().listen()": "EACCES",
            "socket(AF_INET, SOCK_STREAM, 262)": "EPROTONOSUPPORT",
            "socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)": "EPROTONOSUPPORT",
            "socket(AF_INET, SOCK_RAW)": "EPERM",
            "socket(AF_NETLINK, SOCK_RAW, 4)": "EPERM",
            f"socket(type=SOCK_DGRAM).sendto(b'x', {other})": "EACCES",
            f"socket(type=SOCK_DGRAM).sendmsg([b'x'], [], 0, {other})": "ok",
            f"s = socket(type=SOCK_DGRAM); s.connect({other}); s.send(b'x')": "ok",
        }.items():
            assert runner.output(code) == [expected], code
        with pytest.raises(BlockingIOError):
            udp.recv(1)
    assert runner.output(RACE.format(ports=[granted[1], other[1]])) == [[-1, 0]]
    assert f'"port":{other[1]},"outcome":"refused","reason":"udp"' in runner.stop()


def test_a_socket_behaves_as_one_that_the_call_made_itself(runner, servers):
    granted = servers[0]
    options = f"""
s = socket(); s.setsockopt(SOL_SOCKET, SO_KEEPALIVE, 1); s.setblocking(False); copy = s.dup()
s.connect_ex({granted}); select.select([], [copy], [])
result = [s.getsockopt(SOL_SOCKET, SO_KEEPALIVE), s.get_inheritable(), copy.getpeername()[1]]
"""
    assert runner.output(options) == [[1, False, granted[1]]]
    source = f"s = socket(type=SOCK_DGRAM); s.connect({granted}); result = s.getsockname()[0]"
    assert runner.output(source) == ["127.0.0.1"]
    assert runner.output("result = 'lo' in dict(if_nameindex()).values()") == [True]


def test_sockets_that_a_call_leaves_cost_the_runner_nothing_afterwards(runner, servers, until):
    def descriptors():
        return len(os.listdir(f"/proc/{runner.process.pid}/fd"))  # noqa: PTH208

    runner.output("socket()")
    before = descriptors()
    many = "for _ in range(1500): socket().close(); socket(type=SOCK_DGRAM).close()"
    assert runner.output(f"{many}\ncreate_connection({servers[0]})") == ["ok"]
    until(lambda: descriptors() <= before)


@pytest.mark.skipif(landlock.abi() < landlock.UNIX_ABI, reason="calls have no Unix sockets")
def test_unix_sockets_in_the_calls_own_folder_still_work(start):
    code = "s = socket(AF_UNIX); s.bind({0!r}); s.listen(); socket(AF_UNIX).connect({0!r})"
    runner = start(PROBE, network=True)
    assert runner.output(code.format("own")) == ["ok"]
    assert runner.output(code.format("\0skill-proxy")) == ["EACCES"]


def test_a_runner_loads_none_of_this_for_a_skill_with_no_grant():
    code = "import sys, skill_operator.runner.main; print(*sys.modules)"
    assert "runner.network" not in subprocess.check_output([sys.executable, "-c", code], text=True)
