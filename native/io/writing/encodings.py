"""What each format's encoder does for a write. Folders, layouts and limits are the same for all."""

from typing import Protocol

import pyarrow as pa

from stoker.native.io.scratch import File
from stoker.native.io.writing.lines import LinesFile
from stoker.native.io.writing.orc import OrcFile
from stoker.native.io.writing.parquet import ParquetFile
from stoker.rewrite.ir.formats import Lines, Orc, Parquet, Write


class OpenFile(Protocol):
    """Any thread may use it, but one at a time. Its tables have the written columns, as `arrow_schema` is for Spark."""

    @property
    def size(self) -> int:
        """The bytes so far."""

    def accepts(self, table: pa.Table) -> bool:
        """If not, the rows begin a new file."""

    def add(self, table: pa.Table) -> None: ...

    def close(self) -> None: ...


def open_file(file: File, write: Write, first: pa.Table, takes_all: bool) -> OpenFile:
    """The `first` rows are yet to be added. A file that `takes_all` must accept whatever follows them."""
    match write.encoding:
        case Parquet() as encoding:
            return ParquetFile(file, encoding, write.schema, first, takes_all)
        case Orc() as encoding:
            return OrcFile(file, encoding, write.schema, first)
        case Lines() as encoding:
            return LinesFile(file, encoding)
    raise TypeError(f"no encoder for {write.encoding.title}")
