"""Chooses the image of a revision, and builds the init containers that prepare it."""

import tomllib
from pathlib import PurePosixPath

import tomli_w

from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.kube.kinds import Object
from skill_operator.packages.index import relay_url
from skill_operator.runner.languages import language_name

ROOT = "/var/lib/skill"
PACKAGES = f"{ROOT}/tools/packages"

_HOME = "/opt/skill-operator"
_PORTABLE = f"{ROOT}/tools/portable"
_INSTALL = (
    'cd "$1" && printenv SKILL_LOCK >pylock.toml && TMPDIR="$1" exec "$0" pip install '
    "--requirements pylock.toml --target packages --only-binary :all: --compile-bytecode "
    "--python python3 --no-python-downloads --no-cache --no-config --color never"
)


def mirrored(image: str, registry: str) -> str:
    """Returns the image's name in the chart's `registryOverride`, if there is one."""
    if not registry:
        return image
    first, _, rest = image.partition("/")
    if not rest:
        return f"{registry}/library/{image}"
    first_is_host = "." in first or ":" in first or first == "localhost"
    return f"{registry}/{rest if first_is_host else image}"


def custom_image(revision: Revision, platform: Platform) -> str | None:
    """Returns the image that the revision needs, or None if the platform's own will do."""
    settings = revision.settings
    programs = [settings.entrypoint] if settings.entrypoint else revision.contract.scripts
    languages = {language_name(PurePosixPath(program).suffix) for program in programs}
    image = settings.image
    if not image and "node" in languages and "python" not in languages:
        image = platform.node_image
    return mirrored(image, platform.registry_override) if image else None


def image_fields(revision: Revision, platform: Platform) -> Object:
    image = custom_image(revision, platform)
    return {"image": image} if image else _own_image(platform)


def _own_image(platform: Platform) -> Object:
    return {"image": platform.image, "imagePullPolicy": platform.image_pull_policy}


def runner_command(revision: Revision, platform: Platform) -> list[str]:
    if not custom_image(revision, platform):
        return [f"{_HOME}/bin/python", "-I", "-S", f"{_HOME}/runner/__main__.py"]
    python = [
        f"{_PORTABLE}/lib/loader",
        "--library-path",
        f"{_PORTABLE}/lib",
        f"{_PORTABLE}/bin/python",
    ]
    return [*python, "-I", "-S", f"{_PORTABLE}/runner/__main__.py"]


def _with_relayed_urls(pylock: str, signing_key: bytes, operator_namespace: str) -> str:
    """Points each wheel of a lock at the gateway's relay, since a pod cannot reach the index."""
    lock = tomllib.loads(pylock)
    for package in lock.get("packages", []):
        for wheel in package.get("wheels", []):
            wheel["url"] = relay_url(wheel["url"], signing_key, operator_namespace)
    return tomli_w.dumps(lock)


def init_containers(revision: Revision, platform: Platform, signing_key: bytes) -> list[Object]:
    """Builds the containers that copy the runner into a custom image, and install packages."""
    containers, uv = [], f"{_HOME}/bin/uv"
    if custom_image(revision, platform):
        wanted = [f"{_HOME}/portable"]
        if revision.lock:
            wanted.append(uv)
        command = ["cp", "-R", *wanted, f"{ROOT}/tools"]
        containers.append({"name": "copy-runner", "command": command, **_own_image(platform)})
        uv = f"{ROOT}/tools/uv"
    if revision.lock:
        lock = _with_relayed_urls(revision.lock, signing_key, platform.namespace)
        install = {
            "name": "install",
            "command": ["sh", "-c", _INSTALL, uv, f"{ROOT}/tools"],
            # Kubernetes would expand a single `$`.
            "env": [{"name": "SKILL_LOCK", "value": lock.replace("$", "$$")}],
        }
        containers.append(install | image_fields(revision, platform))
    return containers
