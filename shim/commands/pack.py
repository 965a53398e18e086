"""Makes one archive with its own Python, this Stoker and its libraries, for the Linux nodes of a cluster."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from stoker.launch.archive import SUFFIXES
from stoker.launch.cache import cache_folder
from stoker.launch.errors import StokerError
from stoker.launch.package import Build
from stoker.settings import ARCHIVE


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="stoker pack", description=__doc__)
    add = parser.add_argument
    add("packages", nargs="*", metavar="PACKAGE", help="more for your native UDFs, each as pip takes it")
    add("--requirement", "-r", action="append", default=[], metavar="FILE", help="a file that lists such packages")
    add("--output", "-o", type=Path, default=Path("stoker.tar.gz"), metavar="FILE", help="default: %(default)s")
    add("--channel", default="conda-forge", help="where Python comes from: a mirror's URL, or %(default)s")
    own = "aarch64" if platform.machine() in ("aarch64", "arm64") else "x86_64"
    add("--processor", choices=("x86_64", "aarch64"), default=own, help="the nodes' processor. Default: %(default)s")
    return parser


def _pack(options: argparse.Namespace, archive: Path) -> None:
    try:
        from stoker.packing import contents, environment
    except ModuleNotFoundError as error:
        raise StokerError(f"`stoker pack` needs the module {error.name}: install Stoker again, with pip.") from None
    build = Build.running()
    with tempfile.TemporaryDirectory(prefix="packing-", dir=cache_folder()) as scratch:
        prefix = Path(scratch, "environment")
        environment.install_python(prefix, build.python, options.processor, options.channel)
        folder = prefix / contents.site_packages(build)
        wanted = [*(f"--requirement={file}" for file in options.requirement), "--", *options.packages]
        environment.install_packages(folder, wanted, options.processor, Path(scratch))
        contents.contents(prefix, build).pack(str(archive), "tar.gz")


def run(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    output = options.output
    if not output.name.endswith(SUFFIXES) or output.is_dir():
        raise StokerError(f"the archive must be a file whose name ends in .tar.gz, not {output}.")
    mask = os.umask(0o022)  # On the nodes, another user may run what is unpacked.
    try:
        # The archive gets its name only when it is whole.
        with tempfile.TemporaryDirectory(prefix=".packing-", dir=output.parent) as beside:
            archive = Path(beside, output.name)
            _pack(options, archive)
            archive.chmod(0o666 & ~mask)
            archive.replace(output)
    except OSError as error:
        raise StokerError(f"{output} can't be written: {error.strerror or error}.") from None
    finally:
        os.umask(mask)
    size = output.stat().st_size >> 20
    print(f"Packed {output} ({size} MiB) for Linux on {options.processor}. To use it, set {ARCHIVE.key} to its path.")
    return 0
