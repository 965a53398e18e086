"""The suites of SQL queries. `sql/NAME.sql` holds a suite's queries, and `sql/NAME_tables.sql` makes its tables."""

import re
import sys
from importlib import resources
from pathlib import Path

import duckdb

from stoker.launch.errors import StokerError
from stoker.tpch.data import making

# Each value follows from a key and a salt, so the tables are the same whatever the number of threads.
_MACROS = """
CREATE MACRO draw(key, salt, n) AS (hash(hash(key, salt)) % greatest(n, 1)::UBIGINT)::BIGINT;
CREATE MACRO skewed(key, salt, n, skew) AS floor(n * pow(draw(key, salt, 1 << 30) / (1 << 30), skew))::BIGINT;
CREATE MACRO pick(key, salt, choices) AS choices[1 + draw(key, salt, len(choices))];
"""


def statements(file: str) -> dict[str, str]:
    """Each statement, by the name in the comment above it."""
    text = (resources.files(__package__) / "sql" / f"{file}.sql").read_text("utf-8")
    return dict(re.findall(r"^-- name: (\w+)\n(.*?);$", text, re.MULTILINE | re.DOTALL))


def ensure_tables(suite: str, rows: int, folder: Path) -> dict[str, Path]:
    """Each table's path by name. Those that are missing are generated."""
    recipes = statements(f"{suite}_tables")
    tables = {name: folder / f"{name}.parquet" for name in recipes}
    if missing := [name for name, path in tables.items() if not path.exists()]:
        print(f"Generating {rows:,} rows for {suite} in {folder}", file=sys.stderr)
        with making(missing, folder) as scratch, duckdb.connect(config={"temp_directory": str(scratch)}) as database:
            database.execute(_MACROS)
            database.execute("SET VARIABLE rows = ?::BIGINT", [rows])
            try:
                for name in missing:
                    database.sql(recipes[name]).write_parquet(str(scratch / tables[name].name))
            except duckdb.IOException as error:
                raise StokerError(f"the data can't be kept in {folder}: {error}") from None
    return tables
