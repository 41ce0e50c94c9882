from contextlib import closing

import pytest

from tests.harness import index


@pytest.fixture
def packages():
    with closing(index.OpenIndex()) as started:
        yield started
