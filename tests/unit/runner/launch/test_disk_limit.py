"""A call that fills the disk is stopped with its own error, and other calls go on."""

import json
from pathlib import Path

import pytest

from skill_operator.contract.settings import Settings
from skill_operator.policy.resources import disk_limit, scratch_size

LIMIT = 4 << 20
EXEC = """
import json, os, sys, tempfile, threading, time
def fill(file, megabytes):
    file.write(bytes(megabytes << 20))
    file.flush()
exec(json.load(sys.stdin))
"""
WAYS = {
    "files": "for name in 'abc': fill(open(name, 'wb'), 2)",
    "a deleted file": "fill(kept := tempfile.TemporaryFile(), 6)",
    "a child's deleted file": "os.fork() or fill(kept := tempfile.TemporaryFile(), 6)",
    "empty files": "for n in range(1100): open(str(n), 'w').close()",
    "a locked folder": "os.mkdir('d', 0o300); fill(open('d/f', 'wb'), 6)",
    "a deep folder": "for _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)\n"
    "fill(open('f', 'wb'), 6)",
}


@pytest.mark.parametrize("worker", [False, True], ids=["process", "worker"])
def test_each_way_to_fill_the_disk_ends_the_call(start, worker):
    runner = start(EXEC, disk_bytes=LIMIT, worker=worker, timeout_seconds=10)
    for way, code in WAYS.items():
        error = runner.error(code + "\ntime.sleep(600)")
        assert error["kind"] == "disk_full", way
        assert error["message"] == "The skill passed its disk limit of 4 MiB."
    assert runner.output("print(json.dumps(os.listdir()))") == []


def test_links_holes_volumes_and_other_calls_do_not_count(start, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    runner = start(EXEC, disk_bytes=LIMIT, writable=[str(volume)], write=True, delete=True)
    _, within, _ = runner.begin(f"""
fill(open('a', 'wb'), 3); os.link('a', 'b'); open('holes', 'wb').truncate(1 << 30)
fill(kept := tempfile.TemporaryFile(dir='{volume}'), 6); os.symlink('{volume}', 'link')
print('[event] written {{}}', flush=True)
while not os.path.exists('{volume}/go'): time.sleep(0.01)
print(1)""")
    assert runner.error(WAYS["files"] + "\ntime.sleep(600)")["kind"] == "disk_full"
    (volume / "go").touch()
    assert json.loads(within.read())["output"] == 1


def test_a_worker_that_writes_between_calls_is_replaced(start, until):
    runner = start(EXEC, disk_bytes=LIMIT, worker=True)
    folder = runner.output("""
def later():
    while not os.path.exists('go'): time.sleep(0.01)
    fill(open('a', 'wb'), 6)
threading.Thread(target=later).start()
print(json.dumps(os.getcwd()))""")
    Path(folder, "go").touch()
    until(lambda: not Path(folder).exists())
    assert runner.output("print(1)") == 1


@pytest.mark.parametrize(
    ("settings", "mebibytes", "volume"),
    [
        ({}, 2048, "11946Mi"),
        ({"concurrency": 8}, 2048, "22869Mi"),
        ({"isolation": "worker"}, 2048, "3754Mi"),
        ({"resources": {"limits": {"ephemeral-storage": "1Gi"}}}, 192, "2048Mi"),
        ({"mode": "job", "resources": {"requests": {"ephemeral-storage": "8Gi"}}}, 6144, "9216Mi"),
    ],
)
def test_a_pod_has_room_for_all_its_calls_at_their_limit(settings, mebibytes, volume):
    settings = Settings.model_validate(settings)
    assert (disk_limit(settings) >> 20, scratch_size(settings)) == (mebibytes, volume)
