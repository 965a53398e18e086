"""A receipt as text, as JSON, and as one HTML page that loads nothing."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from html import escape

from stoker.receipt.summary import Cause, Change, Query, Receipt

_MOST_ROWS = 30
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% } th { text-align: left; white-space: nowrap }
td, th { padding: .3rem .6rem; border-bottom: 1px solid #dde1e8; vertical-align: top }
td:last-child { overflow-wrap: anywhere } .gap { background: #fff1d6; padding: .6rem }
svg { width: 100% } svg text { font-size: 12px; fill: #1c2330 } .native { fill: #17845b } .spark { fill: #e58a2f }
"""


@dataclass(frozen=True)
class _Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def caption(self) -> str:
        return self.title + (f" (the first {_MOST_ROWS} of {len(self.rows):,})" if len(self.rows) > _MOST_ROWS else "")


def _share(part: float, whole: float) -> str:
    return f"{part / whole if whole else 0:.0%}"


def _headline(receipt: Receipt) -> str:
    total = f"of the {receipt.seconds:,.1f} s in which stages ran"
    if receipt.estimated_eligible_seconds is None:
        reruns = sum(cause.count for cause in receipt.reruns)
        return f"{_share(receipt.native_seconds, receipt.seconds)} {total} was native. Reruns: {reruns}."
    return (
        f"Stoker was not loaded. Estimate: {_share(receipt.estimated_eligible_seconds, receipt.seconds)} {total} was "
        "in wholly eligible queries. That goes by operators alone, and not by functions, types or options."
    )


def _gaps(receipt: Receipt) -> str:
    return f"The log is truncated or incomplete: {'; '.join(receipt.gaps)}. The figures cover only what it holds."


def _where(query: Query) -> str:
    return query.eligible or ("rerun" if query.reruns else _share(query.native_seconds, query.seconds))


def _change(change: Change) -> tuple[str, str, str]:
    numbers = ", ".join(map(str, change.queries[:_MOST_ROWS])) + ", ..." * (len(change.queries) > _MOST_ROWS)
    text = f"{change.statement}: {'queries' if change.queries[1:] else 'query'} {numbers}"
    return f"{change.seconds:,.1f}", _share(change.native_seconds, change.seconds), text


def _tables(receipt: Receipt) -> Iterator[_Table]:
    def causes(title: str, ranked: Sequence[Cause]) -> _Table:
        rows = [
            (f"{cause.estimated_seconds:,.1f}", str(cause.count), ". ".join(filter(None, (cause.reason, cause.remedy))))
            for cause in ranked
        ]
        return _Table(title, ("Seconds (estimate)", "Times", "Cause"), rows)

    queries = [
        (f"{query.seconds:,.1f}", _where(query), f"{query.id}: {query.description}") for query in receipt.queries
    ]
    tables = (
        causes("Reruns on Spark", receipt.reruns),
        causes("What stayed on Spark" if receipt.with_stoker else "What would stay on Spark", receipt.stayed),
        _Table("Changes to tables", ("Seconds", "Native", "Statement"), list(map(_change, receipt.changes))),
        _Table("Queries", ("Seconds", "Native" if receipt.with_stoker else "Eligible (estimate)", "Query"), queries),
    )
    return (table for table in tables if table.rows)


def _title(receipt: Receipt) -> str:
    return f"{receipt.application}, on Spark {receipt.spark_version}"


def text(receipt: Receipt) -> str:
    lines = [_title(receipt), *[_gaps(receipt)] * bool(receipt.gaps), _headline(receipt)]
    for table in _tables(receipt):
        rows = [table.headings, *table.rows[:_MOST_ROWS]]
        first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
        lines += ["", table.caption, *(f"  {row[0]:>{first}}  {row[1]:>{second}}  {row[2]}" for row in rows)]
    # Names come from the log, and must not steer the terminal.
    return "".join("".join(c if c.isprintable() else "?" for c in line) + "\n" for line in lines)


def as_json(receipt: Receipt) -> str:
    return json.dumps(asdict(receipt), indent=2) + "\n"


def _chart(receipt: Receipt) -> Iterator[str]:
    queries = receipt.queries[:12]
    good, other = ("native", "on Spark") if receipt.with_stoker else ("wholly eligible (estimate)", "other")
    yield f'<svg viewBox="0 0 900 {30 + 24 * len(queries)}" role="img" aria-label="Seconds in the longest queries">'
    for left, kind, label in ((90, "native", good), (290, "spark", other)):
        yield f'<rect class="{kind}" x="{left}" y="4" width="12" height="12"/>'
        yield f'<text x="{left + 18}" y="14">{label}</text>'
    for row, query in enumerate(queries):
        top, scale = 30 + 24 * row, 720 / queries[0].seconds
        native = scale * (query.seconds if query.eligible == "wholly" else query.native_seconds)
        whole = scale * query.seconds
        yield f'<text x="0" y="{top + 13}">Query {query.id:d}</text>'
        yield f'<rect class="native" x="90" y="{top}" width="{native:.1f}" height="18"/>'
        yield f'<rect class="spark" x="{90 + native:.1f}" y="{top}" width="{max(0, whole - native):.1f}" height="18"/>'
        yield f'<text x="{96 + whole:.1f}" y="{top + 13}">{query.seconds:,.1f} s</text>'
    yield "</svg>"


def html(receipt: Receipt) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    title = escape(_title(receipt))
    parts = [f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>']
    parts += [f"<h1>{title}</h1>", *[f'<p class="gap">{escape(_gaps(receipt))}</p>'] * bool(receipt.gaps)]
    parts += [f"<p>{escape(_headline(receipt))}</p>", *_chart(receipt)]
    for table in _tables(receipt):
        rows = (row(cells, "td") for cells in table.rows[:_MOST_ROWS])
        parts += [f"<h2>{table.caption}</h2><table>", row(table.headings, "th"), *rows, "</table>"]
    return "\n".join([*parts, "</html>\n"]).encode("ascii", "xmlcharrefreplace").decode()
