"""Two Iceberg tables that get the same statements, one with Stoker off. All that Iceberg records has to agree."""

import itertools
from collections import defaultdict
from pathlib import Path

import pyarrow.parquet as pq

import stoker
from tests import sessions
from tests.oracle import STOCK, configured, place

METRICS = ("record_count", "value_counts", "null_value_counts", "nan_value_counts", "lower_bounds", "upper_bounds")
_numbers = itertools.count()


def writer_of(path):
    return "iceberg" if pq.read_metadata(path).created_by.startswith("parquet-mr version") else "native"


def folder_of(table):
    return Path(sessions.SCRATCH, "iceberg", *table.split(".")[1:])


def _layout(path):
    """Parquet's own schema, with each field's id, repetition and types, and what else the footer says."""
    footer = pq.read_metadata(path)
    return str(footer.schema).splitlines()[2:], footer.metadata, footer.row_group(0).column(0).compression


def _check_footer(file):
    footer = pq.read_metadata(file.file_path)
    firsts = (footer.row_group(number).column(0) for number in range(footer.num_row_groups))
    assert file.split_offsets == [first.dictionary_page_offset or first.data_page_offset for first in firsts]
    assert (file.record_count, file.file_size_in_bytes) == (footer.num_rows, Path(file.file_path).stat().st_size)


class Twins:
    def __init__(self, spark):
        self.spark = spark
        self.stock, self.own = (f"ice.db.twin{next(_numbers)}" for _ in range(2))
        self._seen = set()
        self.files = []

    def rows(self, query):
        with configured(self.spark, STOCK):
            return self.spark.sql(query).collect()

    def on_spark(self, *statements):
        for statement, table in itertools.product(statements, (self.stock, self.own)):
            self.rows(statement.format(table))
        self._new_files(self.stock), self._new_files(self.own)
        return self

    def agree(self, query):
        wanted, got = (sorted(map(repr, self.rows(query.format(table)))) for table in (self.stock, self.own))
        assert got == wanted
        return got

    def _new_files(self, table):
        """By content and partition."""
        found = defaultdict(list)
        for file in self.rows(f"SELECT * FROM {table}.all_files"):
            if (identity := (file.file_path, file.content_offset)) not in self._seen:
                self._seen.add(identity)
                found[file.content, file.spec_id, repr(file.asDict().get("partition"))].append(file)
        return found

    def _summary(self, table):
        (last,) = self.rows(f"SELECT operation, summary FROM {table}.snapshots ORDER BY committed_at DESC LIMIT 1")
        varying = ("files", "size", "dvs", "manifests", "Copied", "copied")
        return last.operation, {k: v for k, v in last.summary.items() if not any(part in k for part in varying)}

    def run(self, statement, settings=None, writer="native", where=None, same_files=True, read="SELECT * FROM {}"):
        """Gives the report. With `same_files`, both write one data file in each partition, with equal metrics."""
        self.rows(statement.format(self.stock))
        with configured(self.spark, settings or {}):
            report = stoker.report(self.spark.sql(statement.format(self.own)))
        assert place(report) == (where or place(report)), report
        assert self.agree(read)
        assert self._summary(self.own) == self._summary(self.stock)
        wanted, got = self._new_files(self.stock), self._new_files(self.own)
        assert got.keys() == wanted.keys()
        self.files = [file for files in got.values() for file in files]
        for (content, *_), files in got.items():
            theirs = wanted[content, *_]
            assert sum(file.record_count for file in files) == sum(file.record_count for file in theirs)
            assert not same_files or len(files) <= len(theirs)
            for file in files if content == 0 and writer else ():
                assert writer_of(file.file_path) == writer, report
                assert _layout(file.file_path) == _layout(theirs[0].file_path)
                assert file.sort_order_id == theirs[0].sort_order_id
                assert file.column_sizes.keys() == theirs[0].column_sizes.keys()
                _check_footer(file)
                if same_files:
                    assert [[file[name] for name in METRICS]] == [[own[name] for name in METRICS] for own in theirs]
        return report
