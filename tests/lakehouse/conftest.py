import os

import pytest

from tests.lakehouse import formats

collect_ignore_glob = [] if formats.VARIABLE in os.environ else ["test_*.py"]


@pytest.fixture
def spark():
    return formats.session()
