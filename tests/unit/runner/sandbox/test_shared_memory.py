"""Each call has a /dev/shm of its own, which counts as its memory and ends with it."""

import os
from pathlib import Path

import pytest

from skill_operator.runner.sandbox import support

pytestmark = pytest.mark.skipif(bool(support.unenforced()), reason="needs seccomp and Landlock")

RUN = """
import json, os, subprocess, sys, time
from multiprocessing.shared_memory import SharedMemory
from _posixshmem import shm_open, shm_unlink
def show(value):
    print(json.dumps(value))
exec(json.load(sys.stdin))
"""
# The same skill, but one that spells out the folder.
BY_PATH = RUN + "# /dev/shm\n"
HOLD = "\nprint('[event] ready {}', flush=True); time.sleep(600)"


@pytest.fixture
def name():
    """A name in the machine's own /dev/shm that nothing else uses."""
    name = f"test-{os.urandom(8).hex()}"
    yield name
    Path("/dev/shm", name).unlink(missing_ok=True)


def test_multiprocessing_shares_locks_queues_and_memory(start):
    runner = start("""
        import json, multiprocessing
        from multiprocessing.shared_memory import SharedMemory
        def work(lock, queue, total, name):
            with lock:
                total.value += 1
                memory = SharedMemory(name)
                memory.buf[0] += 2
            queue.put("done")
        if __name__ == "__main__":
            context = multiprocessing.get_context(json.loads(input()))
            memory = SharedMemory(create=True, size=8)
            lock, queue, total = context.Lock(), context.Queue(), context.Value("i")
            for _ in range(2):
                context.Process(target=work, args=(lock, queue, total, memory.name)).start()
            print(json.dumps([queue.get(), queue.get(), total.value, memory.buf[0]]))
            memory.unlink()
    """)
    assert runner.output("fork") == runner.output("spawn") == ["done", "done", 2, 4]


@pytest.mark.parametrize("source", [RUN, BY_PATH], ids=["through libc", "by path"])
def test_calls_and_the_host_do_not_share_a_name(start, name, source):
    (theirs := Path("/dev/shm", name)).write_text("another program's")
    runner = start(source)
    create = f"memory = SharedMemory({name!r}, True, 1)"
    runner.begin(f"{create}; memory.buf[0] = 7" + HOLD)
    assert runner.output(f"{create}; show(memory.buf[0]); memory.unlink()") == 0
    for attempt in (f"shm_open({name!r}, 0)", f"shm_unlink({name!r})", f"os.remove('{theirs}')"):
        assert "FileNotFoundError" in runner.error(attempt)["message"]
    assert runner.error(f"open('{theirs}')")["kind"] == "crashed"
    assert runner.error(f"os.unlink({name!r}, dir_fd=os.open('/dev/shm', os.O_PATH))")
    assert theirs.read_text() == "another program's"


def test_a_skill_that_spells_out_a_path_can_use_its_file(start, name):
    runner, file = start(BY_PATH), f"/dev/shm/{name}"
    shell = f"""
        echo one >{file}; echo two >>{file}; chmod 600 {file}; mv {file} {file}.new
        test -r {file}.new && ! test -e {file} && stat -c '%s %a' {file}.new
        cp {file}.new {file}; rm {file}.new; cat {file}
    """
    said = runner.output(f"show(subprocess.getoutput({shell!r}))")
    assert said.split() == ["8", "600", "one", "two"]
    assert runner.output(f"show(os.path.exists('{file}'))") is False


def test_nothing_is_left_after_a_timeout(start, name):
    runner = start(RUN, timeout_seconds=1)
    error = runner.error(f"SharedMemory({name!r}, True, 4096)" + HOLD)
    assert error["kind"] == "timeout"
    assert not Path("/dev/shm", name).exists()
    links = Path(f"/proc/{runner.process.pid}/fd").iterdir()
    assert not [link for link in links if "memfd" in os.path.realpath(link)]


def test_it_counts_toward_the_memory_limit_once(start, name):
    runner = start(RUN, memory_bytes=96 << 20, timeout_seconds=10)
    create = f"fd = shm_open({name!r}, os.O_CREAT | os.O_RDWR)\n"
    fill = "for _ in range(120): os.write(fd, bytes(1 << 20))\n"
    for steps in (fill + "os.close(fd)", f"shm_unlink({name!r})\n" + fill):
        assert runner.error(create + steps + HOLD)["kind"] == "out_of_memory"
    mapped_in_turn = """
for _ in range(3):
    memory = SharedMemory(create=True, size=60 << 20)
    memory.buf[::4096] = bytes(60 << 8)
    time.sleep(0.06)
    memory.close(); memory.unlink()
show(1)"""
    assert runner.output(mapped_in_turn) == 1


def test_a_call_can_name_only_so_many_files(start):
    runner = start(RUN)
    error = runner.error("for n in range(2000): os.close(shm_open(str(n), os.O_CREAT))")
    assert "No space left on device: '1024'" in error["message"]


def test_a_semaphore_that_an_import_keeps_is_not_shared(start, tmp_path):
    (packages := tmp_path / "packages").mkdir()
    (packages / "library.py").write_text(
        "from _multiprocessing import SemLock\nlock = SemLock(1, 1, 1, '/library', True)"
    )
    source = "import library\nprint(int(library.lock.acquire(False)))"
    runner = start(source, flags=["--local", "--packages", packages])
    assert [runner.output(), runner.output()] == [1, 1]
