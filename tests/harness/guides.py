"""Runs the code blocks of a guide in order, as its reader would.

| Block | Meaning |
|---|---|
| `sh` | Commands. Variables and the current folder last from one block to the next |
| `text` | What the block before it prints. `...` stands for any text, or alone for any lines |
| `diff` | An edit of the file that the test names |
| Any other | The test takes it with `read` |
"""

import os
import re
import signal
import subprocess
from typing import NamedTuple

from tests.harness.commands import ROOT, SKILLCTL
from tests.harness.waiting import wait_for

REVISION_HASH = r"(?<=-)[0-9a-f]{10}\b"
_FENCE = re.compile(r"(?ms)^(`{3,})(\w*)\n(.*?)^\1$")
GIT_IDENTITY = {"GIT_CONFIG_GLOBAL": os.devnull} | {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "test"), ("EMAIL", "test@example.com"))
}


class Block(NamedTuple):
    language: str
    text: str


class Guide:
    """Each step takes the next block, and `about` is a piece of it that keeps the two in step.

    `placeholders` maps text in the page to what stands there in this run. `varying` has patterns
    for the parts of an output that differ from run to run. `scratch` is a folder for its own files.
    """

    def __init__(self, page, scratch, *, cwd=ROOT, placeholders=None, varying=(), env=None):
        self.text = text = (ROOT / page).read_text("utf-8")
        self.placeholders = dict(placeholders or {})
        assert [old for old in self.placeholders if old not in text] == []
        self._blocks = [Block(language, body) for _, language, body in _FENCE.findall(text)]
        self._varying = REVISION_HASH, *varying
        self._variables, self._log = scratch / "variables", scratch / "server.log"
        self._variables.write_text("")
        self._cwd, self._server, self._server_read = cwd, None, 0
        path = f"{SKILLCTL.parent}{os.pathsep}{os.environ['PATH']}"
        self._env = os.environ | GIT_IDENTITY | {"PATH": path} | (env or {})

    def read(self, language, about):
        """Returns the next block, with its placeholders filled in."""
        __tracebackhide__ = True
        block = self._blocks.pop(0)
        assert block.language == language and about in block.text, block
        text = block.text
        for old, new in self.placeholders.items():
            text = text.replace(old, str(new))
        return text

    def run(self, about, status=0):
        """Runs the next commands once, and checks what they print."""
        self._check(self.read("sh", about), self._read_output(), status)

    def repeat(self, *abouts):
        """Runs the next blocks of commands, together, until each prints what the page shows."""
        steps = [(self.read("sh", about), self._read_output()) for about in abouts]
        wait_for(lambda: all(self._check(commands, shown, 0) for commands, shown in steps))

    def edit(self, path, about):
        """Applies the next diff to a file, in one step as an editor would."""
        lines = self.read("diff", about).splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        text = path.read_text("utf-8")
        assert text.count(old) == 1, text
        draft = self._log.with_name("draft")
        draft.write_text(text.replace(old, new), "utf-8")
        draft.replace(path)

    def serve(self, about):
        """Starts the next command as if in another terminal, on a free port. Returns its URL."""
        command = self.read("sh", about).replace("skillctl serve", "skillctl serve --port 0")
        with self._log.open("wb") as log:
            self._server = subprocess.Popen(
                **self._shell(f"exec {command}"), stdout=log, start_new_session=True
            )

        def find_port():
            if self._server.poll() is not None:
                raise RuntimeError(f"{command} ended:\n{self.describe()}")
            return re.search(r"http://127\.0\.0\.1:(\d+)/", self.describe())

        address = f"127.0.0.1:{wait_for(find_port)[1]}"
        self.placeholders |= {"localhost:8080": address, "127.0.0.1:8080": address}
        if self._blocks[0].language == "text":
            self.server_prints("")
        return f"http://{address}"

    def server_prints(self, about):
        """Waits until the server has printed the next block, after the last one waited for."""
        shown = f"...\n{self.read('text', about)}..."

        def printed():
            log = self.describe()
            self._compare(log[self._server_read :], shown)
            return len(log)

        self._server_read = wait_for(printed)

    def finish(self):
        assert self._blocks == [], "the test leaves these blocks out"

    def describe(self):
        return self._log.read_text("utf-8") if self._server else ""

    def close(self):
        if self._server and self._server.poll() is None:
            self._server.terminate()
            try:
                self._server.wait(30)
            except subprocess.TimeoutExpired:
                os.killpg(self._server.pid, signal.SIGKILL)
                self._server.wait()
                raise

    def _read_output(self):
        is_shown = self._blocks and self._blocks[0].language == "text"
        return self.read("text", "") if is_shown else "..."

    def _shell(self, commands):
        script = f'source "$0"; cd "$PWD"; set -aeo pipefail\n{commands}\nexport -p >"$0"'
        return {
            "args": ["bash", "-c", script, self._variables],
            "cwd": self._cwd,
            "env": self._env,
            "stdin": subprocess.DEVNULL,
            "stderr": subprocess.STDOUT,
        }

    def _check(self, commands, shown, status):
        __tracebackhide__ = True
        done = subprocess.run(
            **self._shell(commands), stdout=subprocess.PIPE, encoding="utf-8", timeout=240
        )
        assert done.returncode == status, f"{commands}exited {done.returncode}:\n{done.stdout}"
        self._compare(done.stdout, shown)
        return True

    def _compare(self, printed, shown):
        __tracebackhide__ = True
        pattern = "".join(
            r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
            for line in self._plain_lines(shown)
        )
        is_alike = re.fullmatch(
            pattern, "".join(f"{line}\n" for line in self._plain_lines(printed))
        )
        assert is_alike, f"The page shows:\n{shown}\nIt printed:\n{printed}"

    def _plain_lines(self, text):
        """Drops blank lines, the padding of columns and whatever varies."""
        lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
        for pattern in self._varying:
            lines = [re.sub(pattern, "#", line) for line in lines]
        return lines
