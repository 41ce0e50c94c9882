"""The runner's main function: it listens, prepares the revision, reaps children and drains."""

import argparse
import hashlib
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, NoReturn

from .bundle.download import download
from .config import BUNDLE_FILE, CONFIG_FILE, PORT, Config, checksum
from .launch import process
from .log import MUTED, log
from .revision import PreparedRevision
from .sandbox.support import UNDER_GVISOR, has_notifications, is_gvisor, isolates_calls, unenforced
from .server.connection import Connection
from .server.http_server import HttpServer
from .server.routes import Routes
from .server.vacancy import Vacancy

if TYPE_CHECKING:
    from .network.network import Network

LINGER_SECONDS = 3  # gateways need a moment to learn that a pod is going
SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT}
OPEN_FILES = 65536  # for connections, pipes and the calls' shared memory
NO_SANDBOX = "Run skills on other nodes, or accept that with the chart value allowUnconfined: true."
NO_GVISOR = (
    "allowUnconfined does not change this. Set skillPods.runtimeClassName to a runtime with a "
    "Linux kernel, such as Kata Containers, or run skills on nodes without gVisor."
)
NO_HOSTS = "Host grants need Landlock and seccomp notifications, which this machine lacks."
NO_FILTER = (
    "On this node the runner cannot limit where calls connect. Run the skill on other nodes or, "
    "if the cluster enforces NetworkPolicy, set the chart value networkPolicyEnforced: true."
)


def main() -> NoReturn:
    options = _options(sys.argv[1:])
    if is_gvisor() and not options.local:
        raise SystemExit(f"{UNDER_GVISOR} {NO_GVISOR}")
    if not (options.local or options.allow_unconfined or isolates_calls()):
        raise SystemExit(" ".join([*unenforced(), NO_SANDBOX]))
    _allow_open_files()
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # as PID 1 it would finish a download
    vacancy = Vacancy(options.token_hash) if options.empty else None
    if vacancy:
        options, config, bundle = _wait_in_pool(options, vacancy)
    else:
        config, bundle = _read_revision(options)
    for number in SIGNALS:
        signal.signal(number, lambda *_: None)  # macOS discards a signal that has no handler
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    process.adopt_orphans()
    MUTED.update(options.mute)

    network = _network(options, config) if options.network else None
    revision = PreparedRevision(
        config,
        options.revision,
        options.scratch,
        options.secrets,
        options.packages,
        options.local,
        network,
    )
    routes = Routes(revision, options.token_hash, options.once, lambda: _exit(revision))
    if vacancy:
        vacancy.fill(routes.answer, revision.prepared)
    else:
        _serve(options, routes.answer)
    # Preparing comes second, so that the log's first line is the port, or why there is none.
    prepare = partial(revision.prepare, bundle, from_registry=bool(options.bundle))
    threading.Thread(target=prepare).start()
    if options.local:
        threading.Thread(target=_exit_when_stdin_closes, args=(revision,)).start()

    def drain() -> None:
        log("draining")
        routes.refuse_calls()
        time.sleep(0 if options.local else LINGER_SECONDS)
        routes.wait_until_answered()
        _exit(revision)

    while True:
        if signal.sigwait(SIGNALS) == signal.SIGCHLD:
            process.reap()
        else:
            threading.Thread(target=drain).start()


def _serve(options: argparse.Namespace, answer: Callable[[Connection], None]) -> None:
    listener = socket.create_server(
        (options.host, options.port),
        family=socket.AF_INET6 if ":" in options.host else socket.AF_INET,
        backlog=1024,
        dualstack_ipv6=options.host == "::",
    )
    log("listening", port=listener.getsockname()[1])
    threading.Thread(target=HttpServer(listener, answer).serve_forever).start()


def _wait_in_pool(
    options: argparse.Namespace, vacancy: Vacancy
) -> tuple[argparse.Namespace, Config, IO[bytes]]:
    """Listens with no revision until one is assigned, and returns it with its options."""

    def give_up(status: int) -> NoReturn:
        if vacancy.close():
            time.sleep(LINGER_SECONDS)
        os._exit(status)

    signal.signal(signal.SIGTERM, lambda *_: give_up(0))
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # the server's threads must never get one
    _serve(options, vacancy.answer)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    try:
        options = _options([*sys.argv[1:], *vacancy.wait_for_revision(options.revision)])
        return options, *_read_revision(options)
    except (Exception, SystemExit) as error:
        log("not loaded", cause=str(error))
        give_up(1)


def _network(options: argparse.Namespace, config: Config) -> "Network | None":
    """Returns None where the kernel cannot hand over connections, and someone has accepted that."""
    from .network.network import Network  # a skill with no grant does not pay for these imports
    from .network.rules import Rules

    rules = Rules.from_json(options.network)
    if has_notifications():
        return Network(rules)
    if rules.hosts or rules.any_host:
        raise SystemExit(NO_HOSTS)
    if rules.skills:
        raise SystemExit(NO_HOSTS.replace("Host grants", "Calls to other skills"))
    if config.network and not (options.local or options.allow_unfiltered):
        raise SystemExit(NO_FILTER)
    return None


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS has a lower ceiling than it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


def _read_revision(options: argparse.Namespace) -> tuple[Config, IO[bytes]]:
    """Returns the settings and the open bundle, once both are known to be the revision's."""
    text, file = (options.revision / CONFIG_FILE).read_text(), options.revision / BUNDLE_FILE
    if options.bundle:
        file = options.scratch / BUNDLE_FILE
        try:
            download(options.bundle, file)
        except ConnectionError as error:
            raise SystemExit(str(error)) from None
    bundle = file.open("rb")  # the same descriptor is checked and read, as a ConfigMap can change
    if options.checksum:
        if options.checksum != checksum(text, hashlib.file_digest(bundle, "sha256").hexdigest()):
            raise SystemExit("The revision's ConfigMap has been replaced. Delete it.")
        bundle.seek(0)
    config = Config.from_json(text)
    slots, disk_bytes = options.slots or config.slots, options.disk_bytes or config.disk_bytes
    return replace(config, slots=slots, disk_bytes=disk_bytes), bundle


def _options(words: list[str]) -> argparse.Namespace:
    def folder(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(prog="runner", description="Run one revision's calls.")
    parser.add_argument("--revision", type=folder, required=True, help="bundle and runner.json")
    parser.add_argument("--bundle", help="a URL to fetch the bundle from instead")
    parser.add_argument("--scratch", type=folder, required=True, help="a writable folder")
    parser.add_argument("--token-hash", required=True, help="SHA-256 of the callers' token")
    parser.add_argument("--checksum", help="refuse a revision that has another")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=PORT)
    parser.add_argument("--secrets", type=folder, help="holds <secret>/<key> files")
    parser.add_argument("--packages", type=folder, help="installed Python dependencies")
    parser.add_argument("--network", help="where calls may connect, as JSON")
    parser.add_argument("--slots", type=int, help="run fewer calls at once than the revision says")
    parser.add_argument("--mute", action="append", default=[], help="an event not to log")
    parser.add_argument("--disk-bytes", type=int, help="give calls less disk than it says")
    parser.add_argument("--empty", action="store_true", help="wait until a revision is assigned")
    parser.add_argument("--once", action="store_true", help="run a single call, as a Job")
    parser.add_argument("--local", action="store_true", help="exit when stdin closes")
    parser.add_argument("--allow-unconfined", action="store_true", help="run without a sandbox")
    parser.add_argument(
        "--allow-unfiltered", action="store_true", help="run even if --network cannot be enforced"
    )
    return parser.parse_args(words)


def _exit_when_stdin_closes(revision: PreparedRevision) -> None:
    """Ends a local runner together with the `skillctl` process that started it."""
    while os.read(0, 4096):
        pass
    _exit(revision)


def _exit(revision: PreparedRevision) -> NoReturn:
    try:
        process.kill_all()
        revision.workspaces.clear()
    finally:
        os._exit(0)
