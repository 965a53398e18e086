"""One file of CSV or JSON. The engine has made its lines, each with its line end."""

import zlib

import numpy as np
import pyarrow as pa

from stoker.native.io.scratch import File
from stoker.rewrite.ir.formats import Lines

_GZIP_FORMAT = 16 + zlib.MAX_WBITS


class LinesFile:
    """It is open only while it is written to, since a write may have more folders than a process has handles."""

    def __init__(self, file: File, encoding: Lines) -> None:
        self._file, self.size = file, 0
        self._packer = zlib.compressobj(wbits=_GZIP_FORMAT) if encoding.gzip else None
        self._write(encoding.header.encode())

    def _append(self, data: bytes | pa.Buffer) -> None:
        with self._file.open("ab") as out:
            self.size += out.write(data)

    def _write(self, data: bytes | pa.Buffer) -> None:
        self._append(self._packer.compress(data) if self._packer else data)

    def accepts(self, table: pa.Table) -> bool:
        return True

    def add(self, table: pa.Table) -> None:
        for lines in table.column(0).chunks:
            _, offsets, data = lines.buffers()
            start, end = np.frombuffer(offsets, np.int32)[[lines.offset, lines.offset + len(lines)]]
            if start < end:
                self._write(data[start:end])

    def close(self) -> None:
        if self._packer:
            self._append(self._packer.flush())
