import pytest

from tests import sessions
from tests.yarn.hadoop import cluster


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("hadoop")) as running:
        yield running
        sessions.stop()
