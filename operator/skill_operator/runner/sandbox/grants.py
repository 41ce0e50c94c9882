"""Lists the paths that every call of a revision may use, with its rights on each."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..config import Config
from . import landlock
from .landlock import DEVICE, READ

SYSTEM_PROGRAMS = {Path("/bin"), Path("/usr/bin"), Path("/usr/local/bin")}
# Not all of /proc: the command lines of other calls hold their input.
_SYSTEM = """/usr /bin /sbin /lib /lib32 /lib64 /opt /nix/store /var/cache/fontconfig
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /proc/version /proc/sys
    /proc/filesystems /proc/driver /sys/devices /sys/fs/cgroup /sys/kernel/mm /sys/module"""
_IMAGE = "/etc /app /var/lib"
# Under `serve`, only these parts of /etc are readable. It may hold keys, which root could read.
_LOCAL_ETC = """ld.so.cache ld.so.preload passwd group nsswitch.conf hosts host.conf resolv.conf
    gai.conf services protocols localtime timezone os-release mime.types magic fonts locale.alias
    ssl/certs ssl/openssl.cnf ssl/cert.pem pki/tls/certs pki/tls/openssl.cnf pki/ca-trust
    ca-certificates crypto-policies gitconfig python3* java* perl ImageMagick* matplotlibrc
    debian_version"""
# Of `ssl`, only what a client needs to check certificates: keys are kept there too.
_INSTALLED = """bin lib lib64 libexec pyvenv.cfg ssl/certs ssl/cert.pem ssl/cacert.pem
    ssl/openssl.cnf"""
_DEVICES = "null zero full random urandom nvidia* dri kfd"
# For the real /dev/shm, where calls cannot have their own. It is enough for the semaphores of
# `multiprocessing`, and with no listing their random names stay secret.
SHARED_MEMORY = (
    landlock.READ_FILE
    | landlock.WRITE_FILE
    | landlock.TRUNCATE
    | landlock.MAKE_REG
    | landlock.REMOVE_FILE
)


def for_installation(prefix: Path) -> list[Path]:
    """Lists a language's folders under `prefix`. In a home folder only `bin` holds programs."""
    if _holds_home(prefix):
        return [prefix / "bin"]
    return [prefix / name for name in _INSTALLED.split()]


def for_programs(path: str) -> list[Path]:
    """Lists the folders that the programs on PATH need."""
    folders = [Path(name) for name in path.split(":") if name.startswith("/")]
    folders = [folder for folder in folders if not _holds_home(folder)]
    prefixes = [folder.parent for folder in folders if folder.name == "bin"]
    return folders + [part for prefix in prefixes for part in for_installation(prefix)]


def _holds_home(folder: Path) -> bool:
    """Says whether a folder is a home folder or contains one.

    Other users' homes count too, since `sudo` can change HOME and keep PATH.
    """
    real = Path(os.path.realpath(folder))
    homes = (Path(os.path.realpath(home)) for home in (os.environ.get("HOME", "/"), "/root"))
    users = Path("/home").resolve()
    return users in (real, real.parent) or any(home.is_relative_to(real) for home in homes)


def mentions(config: Config, skill: Path, path: Path) -> bool:
    """Says whether the skill's files or variables spell out a path."""
    texts = (file.read_bytes() for file in skill.rglob("*") if file.is_file())
    return str(path) in str(config.env) or any(bytes(path) in text for text in texts)


def exposing_private(writable: list[str], private: list[Path]) -> list[str]:
    """Lists the writable paths that contain one of the runner's private folders."""
    return [
        name
        for name in writable
        if any(path.is_relative_to(Path(name).resolve()) for path in private)
    ]


def for_every_call(
    config: Config, needed: list[Path], private: list[Path], local: bool
) -> dict[Path, int]:
    """Returns the Landlock rights on each path, apart from a call's own workspace."""
    readable = [*map(Path, _SYSTEM.split()), *needed, *map(Path, config.readable)]
    readable += _matching("/etc", _LOCAL_ETC) if local else map(Path, _IMAGE.split())
    folders = {part for path in readable for part in _without_private(path.resolve(), private)}
    granted = {path: READ for path in folders if folders.isdisjoint(path.parents)}
    granted |= dict.fromkeys(_matching("/dev", _DEVICES), DEVICE)
    rights = READ
    if config.write:
        rights |= landlock.WRITE
    if config.delete:
        rights |= landlock.DELETE
    if config.network:
        rights |= landlock.RESOLVE_UNIX
    return granted | {Path(name).resolve(): rights for name in config.writable}


def for_a_fork(granted: dict[Path, int], private: list[Path]) -> dict[Path, int]:
    """Returns fewer and wider grants, which are quicker to apply.

    The warm parent's domain already holds a fork to the exact ones. These still leave out what the
    parent may reach and a call may not: workspaces and /proc.
    """
    hidden = [*private, Path("/proc/self")]

    def widest(path: Path) -> Path:
        for parent in reversed(path.parents):
            if not any(folder.is_relative_to(parent) for folder in hidden):
                return parent
        return path

    wider: dict[Path, int] = {}
    for path, rights in granted.items():
        top = widest(path)
        wider[top] = wider.get(top, 0) | rights
    return wider


def _matching(folder: str, patterns: str) -> Iterator[Path]:
    for pattern in patterns.split():
        if "*" in pattern:
            yield from Path(folder).glob(pattern)
        else:
            yield Path(folder, pattern)


def _without_private(path: Path, private: list[Path]) -> Iterator[Path]:
    """Yields paths that cover `path` but for the private folders beneath it.

    Landlock can only grant, and never subtract.
    """
    if not any(folder.is_relative_to(path) for folder in private):
        yield path
    elif path not in private:
        with suppress(OSError):
            for child in path.iterdir():
                if not child.is_symlink():
                    yield from _without_private(child, private)
