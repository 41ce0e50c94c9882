"""Chooses the image of a revision, and builds the init containers that prepare it."""

from pathlib import PurePosixPath

from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.kube.kinds import Object
from skill_operator.packages.downloads import relayed
from skill_operator.packages.plan import plan_variables
from skill_operator.runner.languages import language_name

ROOT = "/var/lib/skill"
TOOLS = f"{ROOT}/tools"
PACKAGES = f"{TOOLS}/packages"
ARCHITECTURE_LABEL = "kubernetes.io/arch"

_HOME = "/opt/skill-operator"
PROXY_COMMAND = [f"{_HOME}/bin/python", "-I", "-m", "skill_operator.egress"]
_PORTABLE = f"{TOOLS}/portable"
_UV = f"{_HOME}/bin/uv"
_OPTIONAL_SECONDS = 60
"""A pod starts without the packages that are not required, if they take longer than this."""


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
    if not (image or settings.shell or revision.needs_python_packages) and languages == {"node"}:
        image = platform.node_image
    return mirrored(image, platform.registry_override) if image else None


def image_fields(image: str | None, platform: Platform) -> Object:
    return {"image": image} if image else own_image(platform)


def own_image(platform: Platform) -> Object:
    return {"image": platform.image, "imagePullPolicy": platform.image_pull_policy}


def runner_command(image: str | None) -> list[str]:
    return _command("__main__.py", portable=bool(image))


def _command(program: str, *, portable: bool) -> list[str]:
    """Returns the command for a program in the runner's folder, in any image or in our own."""
    if not portable:
        return [f"{_HOME}/bin/python", "-I", "-S", f"{_HOME}/runner/{program}"]
    python = [
        f"{_PORTABLE}/lib/loader",
        "--library-path",
        f"{_PORTABLE}/lib",
        f"{_PORTABLE}/bin/python",
    ]
    return [*python, "-I", "-S", f"{_PORTABLE}/runner/{program}"]


def placement(architecture: str | None, platform: Platform) -> Object:
    """Returns the chart's `skillPods`, narrowed to the nodes that a revision's wheels fit."""
    fields = platform.skill_pods.placement
    if architecture:
        fields["nodeSelector"].setdefault(ARCHITECTURE_LABEL, architecture)
    return fields


def copier(platform: Platform, *more: str) -> Object:
    """Builds the container that copies the runner, and `more` files, for a custom image."""
    command = ["cp", "-R", f"{_HOME}/portable", *more, TOOLS]
    return {"name": "copy-runner", "command": command, **own_image(platform)}


def init_containers(revision: Revision, platform: Platform, signing_key: bytes) -> list[Object]:
    """Builds the containers that copy the runner into a custom image, and install packages."""
    lock, image = revision.lock, custom_image(revision, platform)
    variables = {}
    if lock and lock.installs:
        variables = plan_variables(revision, relayed(lock, signing_key, platform.namespace))

    def installer(name: str, options: list[str], within: str | None = None) -> Object:
        command = [*_command("install.py", portable=bool(within)), PACKAGES, *options]
        command += ["--report=/dev/termination-log", f"--seconds={_OPTIONAL_SECONDS}"]
        env = [{"name": variable, "value": value} for variable, value in variables.items()]
        return {"name": name, "command": command, "env": env, **image_fields(within, platform)}

    if not image:
        options = ["--python=python3", f"--uv={_UV}", "--npm"]
        return [installer("install", options)] if variables else []
    containers = [copier(platform)]
    if lock and lock.packages:
        options = ["--python=python3", f"--uv={TOOLS}/uv"]
        containers = [copier(platform, _UV), installer("install", options, image)]
    if lock and lock.npm:
        # The image may have no npm, and its libc is not known.
        containers.append(installer("install-npm", ["--npm", "--any-libc"]))
    return containers
