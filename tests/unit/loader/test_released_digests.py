"""An upgrade makes no revision: unchanged files keep the digest of the first release."""

import pytest

from skill_operator.contract.definition import Contract
from skill_operator.contract.schema.checker import Checker
from skill_operator.loader.folder import discover
from tests.unit.loader.samples import ROOT, good, manifest, script

# Change a line only together with that skill's files.
DIGESTS = {
    "skills/checksum-v1": "0491d2bc38989049121219ada8c22edd2c509c9a2034d109b939cc5bbef89275",
    "skills/find-primes-v1": "0fad50db2eb324f42a128670988bd847fc2227f6e9c5530fb7f4692a6928d710",
    "skills/incident-summary": "77a035cb70433d1b5a6e192e19cb8175485662a3231aadb1a1a1a5a807fc5a57",
    "skills/text-stats-v1": "4a00e338a82e5c9739f95676ad6240d2609b4dc1448c482ed338dbcb20f3d192",
    "examples/order-totals-v1": "ca185cd23549345a202e6ed20b5ab1463b91c5822d05bcf14b53df5d1388f5d2",
    "tests/inputs/contract-en": "4baefef37383d4836f22ef46bebd35b27d4b1ba51d184f6ac8c20018d6f209a4",
    "tests/inputs/contract-zh": "92b6aa3142ef4f95556220581ddb81742eb69c6fe6dc861fe2e0178badb39b39",
    "tests/inputs/manifest": "2dab208fbf03eb5ca22f1119927ff4602709d5d849ae7455030a0751e88e1682",
    "tests/inputs/script": "61be9d525afb2f234de06c2b02cdbce954e3a936c7a1fd6b5efa569984cd7e16",
    "tests/inputs/skill-yaml": "3d6a467009f7e16f8420d16f6de7d18f51587975771f86ec04f581e8d0b57f90",
}

# Files from which later releases derive more than the first did.
READ_ANEW = {
    "a library": script() | {"scripts/lib.py": b"def f(): ..."},
    "only a library": script() | {"scripts/do.py": b"def f(): ..."},
    "an undeclared import": script() | {"scripts/do.py": b"import yaml"},
    "a pyproject.toml": script() | {"pyproject.toml": b"project.dependencies = ['a']"},
    "a package.json": script() | {"a.js": b"", "package.json": b'{"dependencies": {"a": "1"}}'},
    "a skill.json": script() | {"skill.json": b'\xef\xbb\xbf{"inputs": []}\r\n'},
    "other tools' keys": script("shell: true\nWorkspace: here\ninput: a file: any"),
    "call settings": manifest("inputs: []\nworkspace: true\ninput: argv"),
    "a host": script("network: [{host: api.example}]"),
    "mocks": manifest("inputs: []\nexamples: [{input: {}, mocks: [{host: api.example}]}]"),
    "composition": manifest("inputs: []\ncache: {ttl: 5m}\naliases: [/a]\ntriggers: [a]"),
    "model requirements": manifest("inputs: []\nmodelRequirements: {gpu: 1, minContextLength: 9}"),
    "foreign words": manifest("inputs: []\ncache: true\nfallback: Ask me\nsummary: Hi"),
    "in a script": script("summary: a: b\ncache: {ttl: x}\ndependencies: {skills: [a]}"),
}
FIRST_DIGESTS = {
    "a library": "d7498c10a2c4cd8273a2b93ab91e0cbe20c03ea3249183d071d06ed5b46de34f",
    "only a library": "302c345397e4b7de2b76f6895e90744f16515782f81c6fd9f4455b57fd1de13b",
    "an undeclared import": "1aa9d8d12d727087332562f2a51c69bc69b320286413a7725677144cbfabda2a",
    "a pyproject.toml": "bb2492db7afca77e9ed3ae0106e06a00ed567bc3fc5cf327d29c4a90c8852a7f",
    "a package.json": "fcdb61f6d694c16fd2faaab1456b112a20782420646e4cb1aabb598f2f4eb926",
    "a skill.json": "21947a9d6a5ba6d1d909f71eda2c0693f21539bb63100d7994fb437a1f545935",
    "other tools' keys": "9d63bf1f697c2fb3ef69d4d27477445664aedb606390d3b8cfd0b73668894af2",
    "call settings": "c28a1c36ae87eed3db0e3c7e66d70735ae9db0fb7c2752e04bf07ae27c72f95d",
    "a host": "9530cc855f00e31306455e002c1f28aa22eea70a2d31523c9b4e691d9a7a1e72",
    "mocks": "0aafbf48ee9132acb34442d9c4ae89522ad77efc8b92175ca1762adc9c1ae17e",
    "composition": "6c07c84d4278569e4a4c83ec68547559b01a1f1e75cf53098a72103d220c1215",
    "model requirements": "513a3ea6ac26fa1a0c8282c3fe8f9c3cfe2797b81c4849073b85a0fe80d3a30a",
    "foreign words": "19270c93ae6d4f4d6de3ff73cd97f34dc95e9f5f20a8895c8201eaad13bfab34",
    "in a script": "ee5e736c89ddccc98d531d2e5c846bd5e08e5807a4e43c19c801fdee66fc0cf0",
}


def definition(path):
    [skill] = discover(ROOT / path)
    return skill.load().definition


@pytest.mark.parametrize("path", DIGESTS)
def test_the_digest_is_unchanged(path):
    assert definition(path).digest == DIGESTS[path]


@pytest.mark.parametrize("case", READ_ANEW)
def test_what_is_newly_derived_changes_no_digest(case):
    assert good(READ_ANEW[case]).digest == FIRST_DIGESTS[case]


def test_a_stored_script_contract_accepts_and_describes_the_newer_fields():
    stored = definition("skills/csv-toolkit").contract.model_dump_json(by_alias=True)
    contract = Contract.model_validate_json(stored)
    reply = {"exit_code": 0, "stdout": "", "stderr": "", "files": {}}
    newer = {"stdout_base64": "", "stderr_base64": "", "deleted": ["a"], "names_base64": {}}
    newer |= {"changed": ["b"], "crashed": True}

    Checker(contract).output(reply | newer)

    assert list(contract.output_schema["properties"]) == list(reply)
    assert contract.reply_schema["required"] == list(reply)
    assert contract.reply_schema["properties"].keys() >= newer.keys()
