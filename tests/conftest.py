from contextlib import nullcontext

import pytest

from stoker.rewrite.ir.nodes import allow_deep_plans
from tests import sessions

pytest.register_assert_rewrite("tests.oracle", "tests.functions.harness")
allow_deep_plans()


@pytest.fixture
def spark():
    return sessions.session()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    from tests.functions.ran import running

    mark = item.get_closest_marker("runs")
    with running(item.funcargs["spark"], mark.args) if mark else nullcontext():
        return (yield)


def pytest_sessionfinish():
    sessions.stop()
