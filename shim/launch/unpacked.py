"""The copies of archives that are unpacked in the cache folder, for planners on this machine."""

import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from stoker.launch.cache import cache_folder
from stoker.launch.errors import StokerError

_KEPT = 3
# From its submission, a job takes this long at most to start its planner.
_STARTING_SECONDS = 600


def unpacked(archive: Path) -> Path:
    """A folder with the archive's files. Its time tells when it was last asked for."""
    cache, status = cache_folder(), archive.stat()
    folder = cache / f"unpacked-{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"
    # A copy gets its name only when it is whole, and loses it before it is deleted.
    scratch = cache / "unpacking"
    try:
        with FileLock(cache / "unpacking.lock"):
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(exist_ok=True)
            try:
                if not folder.exists():
                    (new := scratch / folder.name).mkdir()
                    subprocess.run(["tar", "-xzf", archive], cwd=new, capture_output=True, check=True)
                    new.rename(folder)
                folder.touch()
                for old in _unused(cache):
                    old.rename(scratch / old.name)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except (OSError, subprocess.CalledProcessError):
        raise StokerError(f"{archive} can't be unpacked in {cache}: it is damaged, or the disk is full.") from None
    return folder


def _unused(cache: Path) -> list[Path]:
    older = sorted(cache.glob("unpacked-*/"), key=lambda copy: copy.stat().st_mtime)[:-_KEPT]
    running: set[Path] = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            running.update((process / "exe").readlink().parents)
    lately = time.time() - _STARTING_SECONDS
    return [copy for copy in older if copy.stat().st_mtime < lately and copy.resolve() not in running]
