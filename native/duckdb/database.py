"""A DuckDB instance with Stoker's settings and functions. It can be opened before the worker knows its limits."""

from collections import deque
from collections.abc import Mapping
from contextlib import closing, suppress

import duckdb
import pyarrow as pa

from stoker.native.duckdb import settings, udfs
from stoker.native.duckdb.remote_files import RemoteFiles
from stoker.native.failures import Rerun
from stoker.native.user_functions import UserCode, functions_of

_CAN_SUBMIT = hasattr(duckdb.DuckDBPyConnection, "_submit")


class Connection:
    """For one query. `number` is the one by which DuckDB's live metrics know it."""

    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        self.cursor = database.cursor()
        self.number: int = self.cursor.execute("SELECT current_connection_id()").fetchall()[0][0]
        self._settings: dict[str, str] = {}

    def configure(self, wanted: Mapping[str, str]) -> None:
        if changes := [pair for pair in wanted.items() if pair not in self._settings.items()]:
            self.cursor.execute("; ".join(f"SET SESSION {name} = {value}" for name, value in changes))
            self._settings.update(changes)

    def stream(self, query: str, batch_rows: int) -> pa.RecordBatchReader:
        """DuckDB's public way parses and binds the query twice, and its `execute` copies the rows once more."""
        try:
            query.encode()
        except UnicodeEncodeError as error:
            raise Rerun("a name is not valid Unicode") from error
        if _CAN_SUBMIT:
            return self.cursor._submit(query, None, "stream", batch_rows).arrow_reader()
        return self.cursor.sql(query).to_arrow_reader(batch_rows)

    def close(self) -> None:
        self.cursor.close()


class Database:
    """Until an engine gives it limits, it has one thread and no folder."""

    def __init__(self, user_code: UserCode | None = None) -> None:
        user_code = user_code or UserCode()
        self._root = user_code.connect(
            threads=1,
            async_threads=1,
            pin_threads="off",  # On a large machine, all workers would take the same cores.
            temp_directory="",
            disable_database_invalidation=True,
            max_expression_depth=20_000,
        )
        settings.pin(self._root)
        self.remote = RemoteFiles()
        self._root.register_filesystem(self.remote)
        udfs.register(self._root, functions_of(user_code).values())
        self._unused: deque[Connection] = deque(maxlen=1)

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self._root.cursor()

    def execute(self, statements: str) -> None:
        with closing(self.cursor()) as cursor:
            cursor.execute(statements)

    def connection(self) -> Connection:
        """One that no query has used."""
        try:
            return self._unused.pop()
        except IndexError:
            return Connection(self._root)

    def connect_ahead(self, likely_settings: Mapping[str, str]) -> None:
        """Spares the next query that work. If it fails, that query will find out why."""
        with suppress(duckdb.Error):
            if not self._unused:
                (connection := Connection(self._root)).configure(likely_settings)
                self._unused.append(connection)
