"""The relay, between a real index and a real store."""

import asyncio
import contextlib
import datetime
import hashlib
import os
import ssl
import time

import httpx
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette

from skill_operator.api.platform import Platform
from skill_operator.calls.routes import RouteTable
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.gateway.cluster import packages
from skill_operator.gateway.cluster.package_cache import DamagedFile, DownloadCache
from skill_operator.packages import index as sources
from skill_operator.packages.downloads import Download
from skill_operator.storage.objects import PART_BYTES, FolderStore
from tests.harness import index
from tests.harness.servers import serving

KEY, NAME, CONTENT = b"key", "tool-1.0%2Bcpu-py3-none-any.whl", os.urandom(PART_BYTES + 1)
FILES = {"tool-1.0+cpu-py3-none-any.whl": CONTENT, "ms-1.tgz": b"a tarball"}


def download(url, content=CONTENT, **more):
    return Download(url, "sha256", hashlib.sha256(content).hexdigest(), **more)


@pytest.fixture
def mount(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_MOUNTS", tmp_path / "mounts")

    def mount(path, text):
        (tmp_path / "mounts" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mounts" / path).write_text(text)

    return mount


@contextlib.asynccontextmanager
async def relay(url="", store=None):
    """Yields a function that gets a file as a pod does."""
    urls = {"package_index": {"url": f"{url}/simple"}, "npm_registry": {"url": f"{url}/npm"}}
    platform = Platform(namespace="system", pod="gateway", image="own", **urls)
    async with contextlib.aclosing(RunnerClient(KEY)) as runner_client:
        relay = packages.PackageRelay(runner_client, platform, store)
        running = asyncio.create_task(relay.run(RouteTable("default", None)))
        await asyncio.sleep(0)
        transport = httpx.ASGITransport(Starlette(routes=[relay.route]))
        async with httpx.AsyncClient(transport=transport) as client:
            try:
                yield lambda file, key=KEY: client.get(file.relay_url(key, "system"))
            finally:
                running.cancel()
                await asyncio.wait([running])


async def test_a_signed_url_keeps_its_query_and_gets_only_its_own_sources_login(mount):
    mount("credentials/username", index.USER)
    mount("credentials/password", index.PASSWORD)
    mount("npm-credentials/token", index.NPM_TOKEN)
    query = "?path=a/b%2Fc&expires=1"
    with serving(index.index(FILES, query=query)) as url, serving(index.index(FILES)) as mirror:
        async with relay(url) as get:
            wheel = download(f"{url}/files/{NAME}{query}")
            assert (await get(wheel)).content == CONTENT
            assert (await get(wheel, b"another key")).status_code == 403
            assert (await get(Download(f"{url}/npm/-/ms-1.tgz", npm=True))).text == "a tarball"
            assert (await get(download(f"{mirror}/files/{NAME}"))).status_code == 401


def corporate_authority():
    """A CA with no key usage, which strict verification refuses."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=Corporate"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    secret = key.private_bytes(pem, form, serialization.NoEncryption())
    return trustme.CA.from_pem(certificate.public_bytes(pem), secret)


async def test_a_corporate_ca_is_accepted_with_one_tls_context(mount, monkeypatch):
    built, build = [], ssl.create_default_context

    def as_in_python_3_13():
        built.append(build())
        built[-1].verify_flags |= ssl.VERIFY_X509_STRICT
        return built[-1]

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    authority, tls = corporate_authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "10.200.0.1").configure_cert(tls)
    with serving(index.index(FILES, login=False), tls=tls) as url:
        async with relay(url) as get:
            wheel = download(f"{url}/files/{NAME}")
            mount("ca/ca.crt", trustme.CA().cert_pem.bytes().decode())
            assert (await get(wheel)).status_code == 502
            mount("ca/ca.crt", authority.cert_pem.bytes().decode())
            assert [(await get(wheel)).status_code for _ in range(3)] == [200] * 3
    assert len(built) == 2


async def test_another_gateway_serves_a_stored_file_until_it_is_damaged(tmp_path):
    with serving(index.index(FILES, login=False)) as url:
        wheel, forged = download(f"{url}/files/{NAME}"), download(f"{url}/files/{NAME}", b"other")
        async with relay(url, FolderStore(tmp_path)) as get:
            await asyncio.gather(get(wheel), get(wheel), get(forged))
    assert len(list(tmp_path.glob("packages/v1/*/*"))) == 3  # two parts, one entry
    async with relay(url, FolderStore(tmp_path)) as get:
        assert (await get(wheel)).content == CONTENT
        assert (await get(forged)).status_code == 502
        next(tmp_path.rglob("*.1")).write_bytes(bytes([CONTENT[-1] ^ 1]))
        with pytest.raises(DamagedFile):
            await get(wheel)
        assert (await get(wheel)).status_code == 502


async def test_a_store_that_fails_costs_no_download(tmp_path):
    (tmp_path / "file").touch()
    with serving(index.index(FILES, login=False)) as url:
        async with relay(url, FolderStore(tmp_path / "file/store")) as get:
            assert (await get(download(f"{url}/files/{NAME}"))).content == CONTENT


async def test_a_sweep_keeps_what_serves_and_the_newest_of_the_rest(tmp_path):
    async def chunks(content):
        yield content

    store = FolderStore(tmp_path)
    cache = DownloadCache(store, spare_bytes=5)
    files = {text: download("https://index.example/a", text) for text in (b"used", b"old", b"new")}
    for text, file in files.items():
        await cache.keep(file, chunks(text))
    await store.put("packages/v1/unfinished/upload.0", b"half")

    async def sweep(later):
        await cache.sweep({files[b"used"].identity}, time.time() + later)
        return set(await store.folders("packages/v1"))

    assert len(await sweep(0)) == 4
    assert await sweep(7200) == {files[b"used"].identity, files[b"new"].identity}
