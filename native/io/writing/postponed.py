"""A file whose rows wait on disk until it is closed, since its encoder would keep them in memory."""

from collections.abc import Callable

import pyarrow as pa

from stoker.native.io.scratch import File
from stoker.native.io.writing.encodings import OpenFile

_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class PostponedFile:
    """For an encoder that accepts all rows. `begin` opens it, given the first of them."""

    def __init__(self, new_file: Callable[[], File], begin: Callable[[pa.Table], OpenFile]) -> None:
        self._new_file, self._begin, self.size = new_file, begin, 0
        self._parts: list[File] = []

    def accepts(self, table: pa.Table) -> bool:
        return True

    def add(self, table: pa.Table) -> None:
        self._parts.append(part := self._new_file())
        with part.sink() as out, pa.ipc.new_stream(out, table.schema, options=_PACKED) as stream:
            stream.write_table(table)
        self.size += part.size

    def close(self) -> None:
        tables = map(_taken, self._parts)
        file = self._begin(first := next(tables))
        file.add(first)
        for table in tables:
            file.add(table)
        file.close()


def _taken(part: File) -> pa.Table:
    with part.source() as source:
        table = pa.ipc.open_stream(source).read_all()
    part.discard()
    return table
