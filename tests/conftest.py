"""The sites that behaviour tests run on, and which tests may run where."""

import os
from contextlib import closing, nullcontext

import pytest

pytest.register_assert_rewrite("tests.harness")

from tests.harness import api, index, platform  # noqa: E402
from tests.harness.cluster import ClusterSite  # noqa: E402
from tests.harness.commands import ROOT, node_folder  # noqa: E402
from tests.harness.hosts import Hosts  # noqa: E402
from tests.harness.registry import Registry  # noqa: E402
from tests.harness.serve import ServeSite  # noqa: E402

EITHER_SITE = ["serve", pytest.param("cluster", marks=pytest.mark.cluster)]
SITES = pytest.StashKey[list]()


def pytest_addoption(parser):
    about = "the cluster is deleted afterwards, so the chart's values need not be restored"
    parser.addoption("--throwaway", action="store_true", help=about)
    about = "give the tests that are marked `repeats` their benchmark's count"
    parser.addoption("--bench", action="store_true", help=about)


def pytest_configure(config):
    config.addinivalue_line("markers", "cluster: needs the testbed with the chart installed")
    config.addinivalue_line("markers", "disruptive: disturbs the whole cluster, so it runs alone")
    config.addinivalue_line("markers", "release: empties the cluster and installs a release")
    config.addinivalue_line("markers", "two_nodes: needs the nodes `testbed` and `second`")
    config.addinivalue_line("markers", "last(n): runs at the end, in order, with any values")
    config.addinivalue_line("markers", "repeats(n, bench=N): sets the fixture `repeats`")
    if not node_folder():
        # Nothing that a test starts may find the developer's own cluster.
        os.environ["KUBECONFIG"] = os.devnull


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("last", pytest.mark.last(0)).args)
    for item in items:
        if "cluster" in item.fixturenames or item.path.is_relative_to(ROOT / "tests/cluster"):
            item.add_marker("cluster")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cluster") and not node_folder():
        pytest.skip("needs the testbed: see docs/contributors/development.md")
    if item.get_closest_marker("two_nodes") and not (node_folder() / "second").exists():
        pytest.skip("needs a second node: scripts/test-clusters two-nodes")
    for marker in ("disruptive", "release"):
        if item.get_closest_marker(marker) and hasattr(item.config, "workerinput"):
            pytest.skip(f"{marker} tests run alone: pytest -m {marker}, without -n")
    if not item.get_closest_marker("last"):
        platform.restore()


def pytest_sessionfinish(session):
    if not session.config.getoption("throwaway"):
        platform.restore()
    api.disconnect()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when != "teardown":
        for site in item.stash.get(SITES, []):
            report.sections.append((type(site).__name__, site.describe()))
    return report


@pytest.fixture(autouse=True, scope="session")
def _own_state_folder(tmp_path_factory):
    """Keeps what `serve` remembers away from the developer's own state."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True, scope="session")
def _no_public_index(tmp_path_factory):
    """Keeps `serve` from fetching the packages that it infers for a test's skills."""
    os.environ.update(index.no_index(tmp_path_factory.mktemp("index")))


@pytest.fixture
def repeats(request):
    """How often the test repeats its scenario: a few times, or many as a benchmark."""
    marker = request.node.get_closest_marker("repeats")
    return marker.kwargs["bench"] if request.config.getoption("bench") else marker.args[0]


@pytest.fixture
def adopt(request):
    """Takes a site, describes it if the test fails, and closes it afterwards."""

    def adopt(site):
        request.node.stash.setdefault(SITES, []).append(site)
        request.addfinalizer(site.close)
        return site

    return adopt


@pytest.fixture
def cluster(adopt):
    return adopt(ClusterSite())


@pytest.fixture
def serve(adopt, tmp_path):
    return adopt(ServeSite(tmp_path / "skills", tmp_path / "serve.log"))


@pytest.fixture(params=EITHER_SITE)
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def _sites_of_module():
    sites = {}
    yield sites
    for site in sites.values():
        site.close()


def _share(request, kind, start):
    sites = request.getfixturevalue("_sites_of_module")
    if kind not in sites:
        sites[kind] = start()
    request.node.stash.setdefault(SITES, []).append(sites[kind])
    return sites[kind]


@pytest.fixture
def shared_serve(request, tmp_path):
    """One `serve` for those tests of a module that change nothing, and only `provide` skills."""
    return _share(request, "serve", lambda: ServeSite(tmp_path / "skills", tmp_path / "serve.log"))


@pytest.fixture(params=EITHER_SITE)
def shared_site(request):
    """Like `shared_serve`, but also on the cluster."""
    if request.param == "serve":
        return request.getfixturevalue("shared_serve")
    return _share(request, "cluster", ClusterSite)


@pytest.fixture
def registry(adopt, tmp_path):
    return adopt(Registry(tmp_path / "registry"))


@pytest.fixture
def hosts(tmp_path):
    with closing(Hosts(tmp_path)) as mock:
        yield mock


@pytest.fixture(params=EITHER_SITE)
def site_with_hosts(request, adopt, hosts, tmp_path):
    """A site that grants the mock's names, and has the Secrets `keys` and `erp` as credentials."""
    keys = {"KEY": "real/s3cret+key", "QUERY_KEY": "real q&key"}
    erp = dict(zip(("client_id", "client_secret"), hosts.client, strict=True))
    if request.param == "serve":
        lines = keys | {f"ERP_{name.upper()}": value for name, value in erp.items()}
        (tmp_path / "env").write_text("".join(f"{k}='{v}'\n" for k, v in lines.items()))
        options = "--env-file", tmp_path / "env", *hosts.serve_options()
        return adopt(ServeSite(tmp_path / "skills", tmp_path / "log", *options, env=hosts.env()))
    site = request.getfixturevalue("cluster")
    site.apply("v1", "Secret", "keys", stringData=keys)
    site.apply("v1", "Secret", "erp", stringData=erp)
    site.grant(**hosts.policy())
    return site


@pytest.fixture(params=EITHER_SITE)
def site_with_index(request, adopt, tmp_path):
    """A site, and the empty package index and npm registry from which it installs."""
    local = request.param == "serve"
    with (
        nullcontext(0) if local else index.cluster_port() as port,
        closing(index.OpenIndex(port)) as packages,
    ):
        if local:
            env = index.variables(packages.url, tmp_path)
            yield adopt(ServeSite(tmp_path / "skills", tmp_path / "log", env=env)), packages
        else:
            yield request.getfixturevalue("cluster"), packages


@pytest.fixture(params=EITHER_SITE)
def site_with_volume(request, adopt, tmp_path):
    """A site whose claim `data` is the folder that comes with it."""
    data = tmp_path / "data"
    for folder in (data, data / "open", data / "shut"):
        folder.mkdir()
        folder.chmod(0o777)
        (folder / "file").write_text("text")
        (folder / "file").chmod(0o666)
    if request.param == "serve":
        yield adopt(ServeSite(tmp_path / "skills", tmp_path / "log", "--workdir", data)), data
        return
    site = request.getfixturevalue("cluster")
    common = {"accessModes": ["ReadWriteMany"], "storageClassName": site.namespace}
    size = {"storage": "1Mi"}
    volume = common | {"capacity": size, "hostPath": {"path": os.fspath(data)}}
    site.apply("v1", "PersistentVolume", site.namespace, spec=volume)
    site.apply(
        "v1", "PersistentVolumeClaim", "data", spec=common | {"resources": {"requests": size}}
    )
    site.grant(volumes=[{"claim": "data"}])
    yield site, data
    site.kubectl("delete", "persistentvolume", site.namespace, "--wait=false")
