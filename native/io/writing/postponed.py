"""A file whose rows wait on disk until it is closed, since its encoder would keep them in memory."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from stoker.native.io.writing.encodings import OpenFile

_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class PostponedFile:
    """For an encoder that accepts all rows. `begin` opens it, given the first of them."""

    def __init__(self, path: Path, begin: Callable[[pa.Table], OpenFile]) -> None:
        self._path, self._begin, self.size = path, begin, 0
        self._parts: list[Path] = []

    def accepts(self, table: pa.Table) -> bool:
        return True

    def add(self, table: pa.Table) -> None:
        self._parts.append(part := self._path.with_suffix(f".{len(self._parts)}"))
        with pa.OSFile(str(part), "wb") as out, pa.ipc.new_stream(out, table.schema, options=_PACKED) as stream:
            stream.write_table(table)
        self.size += part.stat().st_size

    def close(self) -> None:
        tables = map(_taken, self._parts)
        file = self._begin(first := next(tables))
        file.add(first)
        for table in tables:
            file.add(table)
        file.close()


def _taken(part: Path) -> pa.Table:
    with pa.OSFile(str(part)) as source:
        table = pa.ipc.open_stream(source).read_all()
    part.unlink()
    return table
