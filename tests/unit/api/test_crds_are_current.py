import pytest

from skill_operator.api import crds
from tests.harness.commands import ROOT


@pytest.mark.parametrize("folder", crds.FOLDERS)
def test_the_committed_crds_match_the_models(folder):
    committed = {path.name: path.read_text() for path in (ROOT / folder).iterdir()}
    assert committed == crds.render(), "run `python -m skill_operator.api.crds`"
