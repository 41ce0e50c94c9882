"""What a call may touch. Every target is a file, server or process that the test made."""

import json
import os
import socket

import pytest

from skill_operator.runner.sandbox import support

pytestmark = pytest.mark.skipif(bool(support.unenforced()), reason="needs seccomp and Landlock")

# Reports which of the statements that it is sent were refused.
PROBE = """
    import ctypes, json, os, resource, shutil, socket, subprocess, sys, time
    refused = []
    for statement in json.load(sys.stdin):
        try:
            exec(statement)
        except PermissionError:
            refused.append(statement)
    print(json.dumps(refused))
"""


@pytest.fixture(params=["forked", "spawned", "older kernel"])
def probe(request, start):
    def probe(**settings):
        # A skill with a module named like one that the warm parent has loaded is never forked.
        files = {"run.py": PROBE} | ({"__future__.py": ""} if request.param == "spawned" else {})
        return start(files, abi=3 if request.param == "older kernel" else None, **settings)

    return probe


def holds(runner, allowed=(), refused=()):
    assert runner.output([*allowed, *refused]) == list(refused)


def test_the_network_needs_a_grant(probe, tmp_path_factory):
    named = str(tmp_path_factory.mktemp("unix") / "s")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(named)
        unix.listen()
        dial = f"socket.create_connection({tcp.getsockname()})"
        dial_unix = f"socket.socket(socket.AF_UNIX).connect({named!r})"
        no_io_uring = "assert ctypes.CDLL(None).syscall(425, 1, ctypes.c_buffer(120)) == -1"
        holds(
            probe(),
            allowed=["socket.socketpair()", no_io_uring],
            refused=[dial, dial_unix, "socket.socket(type=socket.SOCK_DGRAM)"],
        )
        holds(probe(network=True), refused=[dial, dial_unix])
        holds(probe(network=True, ports=tcp.getsockname()[1:]), allowed=[dial], refused=[dial_unix])


def test_files_outside_the_workspace_are_out_of_reach(probe, tmp_path):
    (mine := tmp_path / "mine").write_text("private")
    runner = probe()
    holds(
        runner,
        allowed=[
            "shutil.copy2(__file__, 'copy'); os.chmod('copy', 0o700); os.utime('copy', (1, 1))",
            "os.fchmod(os.open('copy', os.O_RDONLY), 0o600); os.truncate('copy', 0)",
            "subprocess.run(['cp', '-p', 'copy', 'again'], check=True)",
            f"os.symlink('{mine}', 'link'); os.utime('link', follow_symlinks=False)",
            "open('/proc/self/status').read(); open('/dev/null', 'w').write('x')",
        ],
        refused=[
            f"open('{mine}')",
            f"open('{mine}.new', 'w')",
            f"os.chmod('{mine}', 0o777)",
            f"os.utime('{mine}')",
            f"os.truncate('{mine}', 0)",
            f"os.chown('{mine}', -1, os.getgid())",
            "os.chmod('link', 0o777)",
            "open(__file__, 'a')",
            "os.fchmod(os.open(__file__, os.O_RDONLY), 0)",
            f"open('{runner.revision}/runner.json')",
        ],
    )


@pytest.mark.parametrize(("write", "delete"), [(False, False), (True, False), (True, True)])
def test_write_and_delete_are_separate_grants(start, tmp_path, write, delete):
    (volume := tmp_path / "volume").mkdir()
    (volume / "old").touch()
    runner = start(PROBE, writable=[str(volume)], write=write, delete=delete, workdir=str(volume))
    read, create, remove = "open('old')", "open('new', 'w'); os.utime('new')", "os.remove('old')"
    assert runner.output([read, create, remove]) == [create] * (not write) + [remove] * (not delete)


def test_a_wide_grant_leaves_out_the_runners_own_folders(start, tmp_path):
    (tmp_path / "data").touch()
    runner = start(PROBE, readable=[str(tmp_path)])
    holds(
        runner,
        allowed=[f"open('{tmp_path}/data')"],
        refused=["os.listdir('..')", f"open('{runner.revision}/runner.json')"],
    )


def test_a_call_cannot_reach_a_sibling_or_the_runner(probe):
    runner = probe()
    facts = "json.dumps({'pid': os.getpid(), 'parent': os.getppid(), 'cwd': os.getcwd()})"
    *_, sibling = runner.begin([f"open('x', 'w'); print('[event] e', {facts}); time.sleep(600)"])
    refused = [f"open('{sibling['cwd']}/x')", f"os.chmod('{sibling['cwd']}', 0)"]
    refused += ["os.listdir('..')", f"os.killpg({sibling['pid']}, 0)"]
    for pid in {sibling["pid"], sibling["parent"], runner.process.pid}:
        refused += [
            f"os.kill({pid}, 0)",
            f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
            f"os.sched_setaffinity({pid}, [0])",
            f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (0, 0))",
            *(f"open('/proc/{pid}/{name}')" for name in ("cmdline", "environ", "mem", "fd/0")),
        ]
    own_child = "p = subprocess.Popen(['sleep', '600'], start_new_session=True)"
    allowed = [own_child, "os.setpriority(0, p.pid, 19)", "os.killpg(p.pid, 9)", "os.nice(1)"]
    holds(runner, allowed, refused)


def test_multiprocessing_works(start):
    source = """
        import multiprocessing
        def square(n):
            return n * n
        if __name__ == "__main__":
            with multiprocessing.get_context(input().strip('"')).Pool(2) as pool:
                print(pool.map(square, [2, 3]))
    """
    runner = start(source)
    assert runner.output("fork") == runner.output("spawn") == [4, 9]


@pytest.mark.parametrize("local", [True, False])
def test_only_an_images_environment_is_inherited(start, local):
    source = "import json, os\nprint(json.dumps(dict(os.environ)))"
    seen = start(source, flags=["--local"] * local, env={"MODE": "x"}).output()
    assert seen["MODE"] == "x"
    assert seen["SKILL_DIR"] in seen["PYTHONPATH"].split(os.pathsep)
    assert ("FROM_OUTSIDE" in seen) != local


def test_env_reaches_confined_processes_only(start, tmp_path):
    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text(f"open('{tmp_path}/escaped', 'w')")
    settings = {"env": {"PYTHONPATH": str(hooks)}, "readable": [str(hooks)]}
    runner = start("print(1)", **settings)
    assert runner.output() == 1
    assert not (tmp_path / "escaped").exists()


def test_a_kernel_with_no_landlock_is_reported_and_still_serves(start):
    runner = start(PROBE, abi=0)
    assert "no Landlock" in runner.check()["unenforced"][0]
    holds(runner, refused=["socket.socket()"])


def test_a_pod_with_no_landlock_exits_unless_it_is_told_to_serve(start, capfd):
    assert start("print(1)", abi=0, flags=["--allow-unconfined"]).output() == 1
    with pytest.raises(json.JSONDecodeError):  # it never says that it listens
        start(PROBE, abi=0, flags=[])
    assert "allowUnconfined: true" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("swap", "change"),
    [
        ("path.value = target", "libc.chmod(path, 0o777)"),
        ("os.symlink(target, 'new'); os.rename('new', 'link')", "libc.chmod(b'link', 0o777)"),
        ("os.dup2(opened[target], 99)", "libc.fchmod(99, 0o777)"),
    ],
    ids=["path", "link", "descriptor"],
)
def test_a_second_thread_cannot_swap_the_target_of_chmod(start, tmp_path, swap, change):
    (mine := tmp_path / "mine").touch(0o600)
    source = f"""
        import ctypes, itertools, os, sys, threading
        libc, path = ctypes.CDLL(None), ctypes.create_string_buffer(4096)
        open('own', 'w').close()
        opened = {{name: os.open(name, os.O_RDONLY) for name in (b'own', b'{mine}')}}
        def swap():
            for target in itertools.cycle(opened):
                {swap}
        sys.setswitchinterval(1e-5)
        threading.Thread(target=swap, daemon=True).start()
        outcomes = {{0: 0, -1: 0}}
        while min(outcomes.values()) < 100:
            outcomes[{change}] += 1
        print(os.stat('own').st_mode & 0o777, flush=True)
        os._exit(0)
    """
    assert start(source, readable=[str(mine)]).output() == 0o777
    assert mine.stat().st_mode & 0o777 == 0o600


def test_the_runner_changes_a_file_as_the_kernel_would(start):
    source = """
        import errno, json, os
        def refusal(function, *args):
            try:
                function(*args)
            except OSError as error:
                return errno.errorcode[error.errno]
        fd = os.open('file', os.O_CREAT | os.O_RDWR)
        os.symlink('file', 'link')
        os.chmod('link', 0o640); os.truncate('file', 5); os.utime(fd, ns=(1, 2))
        os.utime('link', ns=(3, 4), follow_symlinks=False)
        file, link = os.stat('file'), os.lstat('link')
        print(json.dumps([
            oct(file.st_mode), file.st_size, file.st_mtime_ns, link.st_mtime_ns,
            refusal(os.chmod, '', 0), refusal(os.chmod, 'file/', 0), refusal(os.fchmod, 77, 0),
            refusal(os.chown, 'file', os.getuid() + 1, -1),
        ]))
    """
    changed, refused = ["0o100640", 5, 2, 4], ["ENOENT", "ENOTDIR", "EBADF", "EPERM"]
    assert start(source).output() == changed + refused


def test_a_folder_on_path_opens_only_programs_and_their_libraries(start, tmp_path, monkeypatch):
    allowed = ["home/bin/tool", "home/.local/lib/code", "home/.local/ssl/cert.pem"]
    refused = ["home/ssl/key", "home/lib/notes", "home/.local/ssl/key", "home/.ssh/key"]
    for name in (*allowed, *refused):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (home := tmp_path / "link").symlink_to("home")
    path = f"{tmp_path}/home/bin:{home}/.local/bin:{os.environ['PATH']}"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", path)
    runner = start(PROBE, env={"PATH": f"{path}:{home}/.ssh"})
    holds(runner, *([f"open('{tmp_path / n}')" for n in names] for names in (allowed, refused)))
