"""A revision's pylock.toml, from what uv resolves to what the install container gets."""

import tomllib

from skill_operator.controller.resources.runtime import _with_relayed_urls
from skill_operator.controller.workloads.locks import _for_pods
from skill_operator.packages.index import relay_url

URL = "https://index.example/six-1.17.0-py2.py3-none-any.whl"
HASH = "4" * 64
RESOLVED = f"""
lock-version = "1.0"
created-by = "uv"
[[packages]]
name = "six"
version = "1.17.0"
marker = 'os_name != "nt"'
sdist = {{url = "https://index.example/six-1.17.0.tar.gz"}}
wheels = [{{url = "{URL}", size = 11050, hashes = {{sha256 = "{HASH}"}}}}]
[[packages]]
name = "pywin32"
version = "311"
marker = "os_name == 'nt'"
wheels = [{{url = "https://index.example/pywin32-311-cp313-cp313-win_amd64.whl", hashes = {{}}}}]
"""
STORED_BY_0_1 = rf"""lock-version = "1.0"
created-by = "skill-operator"
[[packages]]
name = "six"
version = "1.17.0"
marker = "os_name != \"nt\""
[[packages.wheels]]
url = "{URL}"
hashes = {{sha256 = "{HASH}"}}
"""


def test_a_lock_keeps_only_the_wheels_that_a_pod_can_use():
    assert tomllib.loads(_for_pods(RESOLVED, "313")) == tomllib.loads(STORED_BY_0_1)


def test_a_lock_that_a_release_stored_is_still_relayed():
    [package] = tomllib.loads(_with_relayed_urls(STORED_BY_0_1, b"key", "system"))["packages"]
    wheel = {"url": relay_url(URL, b"key", "system"), "hashes": {"sha256": HASH}}
    assert package["wheels"] == [wheel]


def test_a_url_has_a_line_of_its_own_where_an_older_controller_looks_for_it():
    assert f'url = "{URL}"' in _for_pods(RESOLVED, "313").splitlines()
