"""The numbers that a numbered scan gives to the rows of a Parquet file."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby

from stoker.native.failures import Rerun
from stoker.native.io.footers import Footer, try_footers
from stoker.native.io.sources import Sources
from stoker.rewrite.ir.fragments import Split


def first_rows(footer: Footer) -> list[int]:
    """The place in the file of each row group's first row."""
    sizes = (footer.metadata.row_group(index).num_rows for index in range(footer.metadata.num_row_groups))
    return list(accumulate(sizes, initial=0))[:-1]


def first_numbers(file: Split, footer: Footer) -> list[int]:
    """The number of each row group's first row."""
    return [file.first_number(point) + row for point, row in zip(footer.midpoints, first_rows(footer), strict=True)]


def numbering(file: Split, footer: Footer) -> list[tuple[int, int]]:
    """Pairs of a row's place in the file, and what is added to the places from there on."""
    if len(file.ranks) == 1 or not footer.midpoints:
        return [(0, file.first_number(0))]
    groups = zip(first_rows(footer), map(file.first_number, footer.midpoints), strict=True)
    return [next(run) for _, run in groupby(groups, key=lambda group: group[1])]


def counted(files: Sequence[Split], sources: Sources) -> list[Split]:
    """The files of a table, with ranks by which its rows get the numbers from 0 on, in the same order."""
    if len({file.path for file in files}) < len(files):
        raise Rerun("a file whose rows are counted is listed twice")
    groups = []
    for file, footer in zip(files, try_footers(files, sources), strict=True):
        if file.deletes or not isinstance(footer, Footer) or sorted(set(footer.midpoints)) != list(footer.midpoints):
            raise Rerun("the rows of a file cannot be counted from its footer")
        for index, (point, first) in enumerate(zip(footer.midpoints, first_rows(footer), strict=True)):
            groups.append(
                (file.first_number(point), file.path, point, first, footer.metadata.row_group(index).num_rows)
            )
    shifts: dict[str, list[tuple[int, int]]] = {file.path: [] for file in files}
    total = 0
    for _, path, point, first, rows in sorted(groups):
        if rows:
            shifts[path].append((point if first else 0, total - first))
        total += rows
    steps = {
        path: [next(run) for _, run in groupby(sorted(own), key=lambda pair: pair[1])] for path, own in shifts.items()
    }
    return [replace(file, ranks=tuple(steps[file.path]) or ((0, 0),), rank_step=1) for file in files]
