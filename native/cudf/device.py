"""Finds this worker's GPU, and starts the engine on it."""

import os
from collections.abc import MutableMapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

from stoker.native.cudf import self_check
from stoker.native.cudf.chunks import Gpu
from stoker.native.cudf.engine import Cudf
from stoker.native.cudf.kernels import Kernels
from stoker.native.engine import Limits
from stoker.native.failures import Unusable

if TYPE_CHECKING:
    from pylibcudf import Column


def restrict(environment: MutableMapping[str, str], address: str) -> None:
    """Hides every GPU from CUDA but the one that Spark gave this executor."""
    visible = [entry.strip() for entry in environment.get("CUDA_VISIBLE_DEVICES", address).split(",")]
    if address not in visible:  # Then it counts among the visible ones.
        if not address.isdigit() or int(address) >= len(visible) or not all(visible):
            raise Unusable("the executor's GPU is not among CUDA_VISIBLE_DEVICES")
        address = visible[int(address)]
    environment.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as nvidia-smi and discovery scripts count
    environment["CUDA_VISIBLE_DEVICES"] = address


def open_kernels(memory_fraction: float) -> tuple[Gpu, int]:
    """The kernels on the first visible GPU, and the size of their pool."""
    os.environ.setdefault("KVIKIO_NTHREADS", "8")  # They copy files to the device, and 4 are too few for several reads.
    try:
        from stoker.native.cudf import libcudf

        pool_bytes = libcudf.reserve_pool(memory_fraction)
    except ModuleNotFoundError as error:
        raise Unusable(f"{error.name} is not installed: it comes with spark-stoker[gpu]") from error
    except (ImportError, OSError, RuntimeError, MemoryError) as error:
        cause = str(error).partition("\n")[0]
        raise Unusable(f"no GPU could be opened ({type(error).__name__}: {cause})") from error
    kernels: Kernels[Column] = libcudf.Libcudf()
    return cast(Gpu, kernels), pool_bytes  # The engine hands back only vectors that these kernels made.


def _folder(limits: Limits) -> Path:
    if limits.spill_folder is None:
        raise Unusable("it keeps its results in files, which would not be encrypted")
    return limits.spill_folder


def checked(engine: Cudf, limits: Limits) -> Cudf:
    if failure := self_check.failure(engine, _folder(limits)):
        raise Unusable(f"the GPU failed its self-check on {failure}")
    return engine


def open_engine(limits: Limits, memory_fraction: float) -> Cudf:
    """Raises `Unusable` with the reason if there is no GPU to trust."""
    folder = _folder(limits)
    if limits.gpu is not None:
        restrict(os.environ, limits.gpu)
    return checked(Cudf(*open_kernels(memory_fraction), folder), limits)
