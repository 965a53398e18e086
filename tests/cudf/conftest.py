import functools

import pytest

from stoker.native.cudf import device
from stoker.native.failures import Unusable
from tests.cudf.model import Model

pytest.register_assert_rewrite("tests.cudf.engines")


@functools.cache
def _real_kernels():
    try:
        return device.open_kernels(0.2)[0]
    except Unusable as reason:
        return str(reason)


@pytest.fixture(params=["model", pytest.param("device", marks=pytest.mark.gpu)])
def gpu(request):
    """The model of the kernels, and then the real ones."""
    kernels = Model() if request.param == "model" else _real_kernels()
    if isinstance(kernels, str):
        pytest.skip(kernels)
    return kernels
