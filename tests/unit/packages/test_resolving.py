"""uv and npm resolve against a real index, into a lock that fits the pods."""

import shutil

import pytest

from skill_operator.api.lock import Lock
from skill_operator.packages.programs import InstallFailed
from skill_operator.packages.pypi import TargetPython
from tests.harness.index import index, tarball, wheel
from tests.harness.locks import locked, needing
from tests.harness.servers import serving

X86, ARM = "cp313-cp313-manylinux_2_28_x86_64", "cp313-cp313-manylinux_2_28_aarch64"
needs_npm = pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")


@pytest.fixture
def lock_of(packages, tmp_path):
    async def lock_of(*environments, **needs):
        lock = (await locked(needing(**needs), packages.url, tmp_path, *environments)).lock
        assert Lock.unpack(lock.pack()) == lock
        return lock

    return lock_of


def contents(lock):
    return [f"{each.layer} {each.name} {each.version}" for each in lock.packages]


@pytest.mark.parametrize(
    "newest",
    [
        {"tag": "cp313-cp313-macosx_11_0_arm64"},
        {"tag": ARM},
        {"tag": "cp314-cp314-manylinux_2_28_x86_64"},
        {"tag": "cp314-abi3-manylinux_2_28_x86_64"},
        {"tag": "cp313-cp313-manylinux_2_39_x86_64"},
        {"tag": "cp313-cp313-musllinux_1_2_x86_64"},
        {"python": ">=3.14"},
    ],
    ids=str,
)
async def test_a_version_that_the_pod_cannot_use_is_passed_over(packages, lock_of, newest):
    packages.files |= wheel("tool", "1.0") | wheel("tool", "2.0", **newest)
    assert contents(await lock_of(required=["tool"])) == ["required tool 1.0"]


async def test_a_url_keeps_its_query(tmp_path):
    with serving(index(wheel("tool", "1.0"), login=False, query="?signed=a%2Fb")) as url:
        [tool] = (await locked(needing(["tool"]), url, tmp_path)).lock.packages
    assert [each.url for each in tool.wheels] == [
        f"{url}/files/tool-1.0-py3-none-any.whl?signed=a%2Fb"
    ]


async def test_a_dependency_for_windows_need_not_exist(packages, lock_of):
    packages.files |= wheel("tool", "1.0", ['winonly; sys_platform == "win32"'])
    assert contents(await lock_of(required=["tool"])) == ["required tool 1.0"]


async def test_pods_are_kept_to_the_architecture_that_has_wheels(packages, lock_of):
    packages.files |= wheel("both", "1.0", tag=X86) | wheel("both", "1.0", tag=ARM)
    packages.files |= wheel("narrow", "1.0", tag=X86)
    lock = await lock_of(required=["both"], inferred=["narrow"])
    both, narrow = lock.packages
    assert (lock.architecture, len(both.wheels), both.marker) == (None, 2, None)
    assert narrow.marker == "(python_version == '3.13' and platform_machine == 'x86_64')"
    assert (await lock_of(required=["narrow"])).architecture == "amd64"
    with pytest.raises(InstallFailed, match="aarch64"):
        await lock_of([[TargetPython("3.13", "arm64", (36,))]], required=["narrow"])


async def test_each_python_of_an_unknown_image_gets_its_own_version(packages, lock_of):
    packages.files |= wheel("tool", "1.0", tag="cp311-cp311-manylinux_2_34_x86_64")
    packages.files |= wheel("tool", "2.0", tag=X86)
    rows = [[TargetPython(python, "amd64", (28, 40))] for python in ("3.13", "3.11", "3.10")]
    lock = await lock_of(rows, required=["tool"])
    assert contents(lock) == ["required tool 1.0", "required tool 2.0"]
    assert "'3.11'" in lock.packages[0].marker and "'3.13'" in lock.packages[1].marker
    assert list(lock.unfit_pythons) == ["3.10"]


async def test_declarations_win_and_a_shared_dependency_is_there_once(packages, lock_of):
    for version in ("1.0", "2.0", "3.0"):
        packages.files |= wheel("base", version) | wheel("frames", version, [f"base>={version}"])
    packages.files |= wheel("declared", "1.0", ["base"]) | wheel("extra", "1.0")
    lock = await lock_of(required=["declared"], project=["base<3", "extra"], inferred=["frames"])
    assert contents(lock) == [
        "required base 2.0",
        "required declared 1.0",
        "project extra 1.0",
        "inferred frames 2.0",
    ]


async def test_a_package_that_cannot_be_locked_costs_no_other(packages, lock_of):
    packages.files |= wheel("base", "1.0") | wheel("base", "2.0") | wheel("good", "1.0")
    packages.files |= wheel("clash", "1.0", ["base>=2"]) | {"source-1.0.tar.gz": b"never opened"}
    lock = await lock_of(
        required=["base<2"], project=["gone>=1"], inferred=["clash", "source", "good"]
    )
    assert contents(lock) == ["required base 1.0", "inferred good 1.0"]
    assert list(lock.failures) == ["gone>=1", "clash", "source"]
    assert "no usable wheels" in lock.failures["source"]


@needs_npm
async def test_with_the_index_down_only_the_settings_requirements_fail(packages, lock_of):
    packages.close()
    lock = await lock_of(project=["a"], inferred=["b", "c"], npm={"d": "1"})
    assert not lock.installs
    assert list(lock.failures) == ["a", "b", "c", "npm:d"]
    assert all("refused" in cause.lower() for cause in lock.failures.values())


@needs_npm
async def test_npm_packages_come_only_from_the_registry(packages, lock_of):
    packages.files |= tarball("@team/good", "1.0.0", dependencies={"alias": "npm:leaf@^1"})
    packages.files |= tarball("leaf", "1.2.0")
    packages.files |= tarball(
        "far", "1.0.0", dependencies={"leaf": f"{packages.url}/npm/-/leaf-1.2.0.tgz"}
    )
    lock = await lock_of(npm={"far": "*", "@team/good": "^1", "path": "file:../x"})
    assert list(lock.failures) == ["npm:far", "npm:path"]
    assert [entry["version"] for entry in lock.tarballs] == ["1.0.0", "1.2.0"]
    assert all(entry["integrity"].startswith("sha512-") for entry in lock.tarballs)
