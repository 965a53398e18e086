"""Tasks saved for replay. Each is a folder with `task.json` and an Arrow file for each input.

The format is the IR's own, so only the release that wrote a task reads it.
"""

import json
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import pyarrow as pa

from stoker.native.engine import Bindings
from stoker.rewrite.ir import codec
from stoker.rewrite.ir.fragments import Files, Fragment, Split

_TASK = "task.json"


class Unreadable(Exception):
    """A saved task can't be replayed here. The message says why."""


def _release() -> str:
    return metadata.version("spark-stoker")


def _input(task: Path, slot: int) -> str:
    return str(task / f"input-{slot}.arrow")


def save(folder: Path, fragment: Fragment, bindings: Bindings) -> None:
    """Only this user can enter the task's folder, since it holds data."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    task = Path(tempfile.mkdtemp(prefix=f"task-{time.time_ns()}-", dir=folder))
    for slot, table in bindings.inputs.items():
        with pa.ipc.new_file(_input(task, slot), table.schema) as writer:
            writer.write_table(table)
    files = Files(tuple((slot, tuple(splits)) for slot, splits in bindings.files.items()))
    description = {
        "release": _release(),
        "fragment": codec.dumps(fragment),
        "files": codec.dumps(files),
        "inputs": list(bindings.inputs),
    }
    (task / _TASK).write_text(json.dumps(description), "utf-8")


def tasks_in(folder: Path) -> list[Path]:
    """At any depth. Those of one folder come in the order in which they started."""
    return sorted(path.parent for path in folder.rglob(_TASK))


def _located(split: Split, moves: Mapping[Path, Path]) -> Split:
    if split.piece is not None:
        raise Unreadable("Spark's own reader read one of its inputs.")
    if split.deletes:
        raise Unreadable("a data file has deleted rows, which only Spark can list.")
    path = Path(split.path)
    path = next((new / path.relative_to(old) for old, new in moves.items() if path.is_relative_to(old)), path)
    if not path.is_file():
        raise Unreadable(f"the data file {path} is missing. Say where it is with --moved OLD=NEW.")
    if path.stat().st_size != split.size:
        raise Unreadable(f"the data file {path} is not the one that the query read: its size differs.")
    return replace(split, path=str(path.absolute()))


def load(task: Path, moves: Mapping[Path, Path]) -> tuple[Fragment, Bindings]:
    """`moves` maps the folders that held the data files to those that hold them now."""
    try:
        description = json.loads((task / _TASK).read_text("utf-8"))
        if description["release"] != _release():
            raise Unreadable(
                f"{task} was saved by Stoker {description['release']}, and this is {_release()}. "
                "Saved fragments are tied to one release: install that one, or save them again."
            )
        fragment = codec.loads(description["fragment"], Fragment)
        listed = codec.loads(description["files"], Files).by_source
        files = {slot: [_located(split, moves) for split in splits] for slot, splits in listed}
        inputs = {
            slot: pa.ipc.open_file(pa.memory_map(_input(task, int(slot)))).read_all() for slot in description["inputs"]
        }
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise Unreadable(f"{task} is damaged, or was saved by another build ({type(error).__name__}).") from error
    return fragment, Bindings(files, inputs)
