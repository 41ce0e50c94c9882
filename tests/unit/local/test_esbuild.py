"""`serve` fetches esbuild once, from the user's own registry, and only for TypeScript."""

import io
import json
import shutil
import tarfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from skill_operator.local import esbuild
from tests.harness import index


def revision(*scripts):
    return SimpleNamespace(
        contract=SimpleNamespace(scripts=scripts), settings=SimpleNamespace(entrypoint=None)
    )


def native_package():
    manifest = json.dumps({"name": "@esbuild/any", "version": "1.0.0"}).encode()
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, data in {"package.json": manifest, "bin/esbuild": b"native"}.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return {"esbuild-any-1.0.0.tgz": content.getvalue()}


async def found_for(*scripts):
    path = (await esbuild.environment_for(revision(*scripts)))["PATH"]
    program = shutil.which("esbuild", path=path)
    return program and Path(program).read_bytes()


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
async def test_it_is_fetched_once_and_a_failure_is_only_a_warning(tmp_path, monkeypatch, caplog):
    for name in ("node", "npm"):
        (tmp_path / name).symlink_to(shutil.which(name))
    with closing(index.OpenIndex(0)) as registry:
        settings = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
        for name, value in (settings | index.variables(registry.url, tmp_path)).items():
            monkeypatch.setenv(name, value)
        assert await found_for("a.py") is None
        assert not caplog.text
        assert await found_for("a.ts") is None
        assert "TypeScript needs esbuild" in caplog.text

        needs = {"@esbuild/any": "1.0.0"}
        registry.files |= index.tarball("esbuild", esbuild.VERSION, optionalDependencies=needs)
        registry.files |= native_package()
        assert await found_for("a.ts") == b"native"
    assert await found_for("a.ts") == b"native"
