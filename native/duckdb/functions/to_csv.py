"""Writing CSV."""

import re

from stoker.native.duckdb import sql
from stoker.native.duckdb.functions.binding import let
from stoker.native.duckdb.functions.printed import ODD, pattern_of, printed, settled
from stoker.native.duckdb.registry import scalar
from stoker.native.duckdb.text_sql import finds
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.types import TIME_KINDS, Type

_BLANK = r"\x00-\x20"
_USUAL_TIME = re.compile(r"y[-yMdHmsSX:.\[\]]*(?:(?:'T'| )H[HmsSX:.\[\]]*)?")


def _escaped(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


class _Style:
    """A write's options, which are the call's."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.separator, self.quote, self.escape, self.comment, self.line_end = (
            str(call.option(name)) for name in ("separator", "quote", "escape", "comment", "lineEnd")
        )
        self.null, self.empty = (sql.text(str(call.option(name))) for name in ("null", "empty"))
        self.quotes_all, self.escapes_quotes, self.trims_left, self.trims_right = (
            bool(call.option(name)) for name in ("quotesAll", "escapesQuotes", "trimsLeft", "trimsRight")
        )

    def _quoted(self, value: str) -> str:
        return f"{sql.text(self.quote)} || {value} || {sql.text(self.quote)}"

    def _as_it_is(self, value: str) -> str:
        return self._quoted(value) if self.quotes_all else value

    def _unusual(self, value: str, is_first: bool) -> str:
        """Blanks at the end are trimmed only after they have had their say in whether the field is quoted."""
        quote, separator = _escaped(self.quote), _escaped(self.separator)
        needs = finds("kept", rf"[\r\n]|{separator}|{'' if self.escapes_quotes else '^'}{quote}")
        needs += f" OR starts_with({value}, {sql.text(self.comment)})" * is_first
        inner = "trimmed"
        for mark in dict.fromkeys((self.escape, self.quote)):
            inner = f"replace({inner}, {sql.text(mark)}, {sql.text(self.escape + mark)})"
        if self.line_end != "\n":
            inner = f"replace({inner}, chr(10), {sql.text(self.line_end)})"
        field = (
            self._quoted(inner) if self.quotes_all else f"CASE WHEN {needs} THEN {self._quoted(inner)} ELSE trimmed END"
        )
        written = f"CASE WHEN kept = '' THEN {self.empty} WHEN trimmed = '' THEN {ODD} ELSE {field} END"
        trimmed = self._trimmed("kept", "right") if self.trims_right else "kept"
        return let(let(written, trimmed=trimmed), kept=self._trimmed(value, "left") if self.trims_left else value)

    @staticmethod
    def _trimmed(value: str, side: str) -> str:
        if side == "left":
            return f"CASE WHEN {value} < '!' THEN regexp_replace({value}, '^[{_BLANK}]+', '') ELSE {value} END"
        return f"regexp_replace({value}, '[{_BLANK}]+$', '')"

    def _of_text(self, value: str, is_first: bool) -> str:
        marks = r"\r\n" + _escaped(self.quote + self.separator[0] + self.escape * self.quotes_all)
        edge = f"[^{_BLANK}{marks}{_escaped(self.comment) * is_first}]"
        is_plain = f"regexp_full_match({value}, '{edge}(?:[^{marks}]*{edge})?')"
        unusual = self._unusual(value, is_first)
        present = f"WHEN {is_plain} THEN {self._as_it_is(value)} ELSE {unusual}"
        return f"CASE WHEN {value} IS NULL THEN {self.null} {present} END"

    def field(self, value: str, type_: Type, is_first: bool) -> str:
        """The planner has seen to it that no mark can be part of a number or of a time in the usual form."""
        if type_.kind == "string":
            return self._of_text(value, is_first)
        text = printed(self._call, value, type_)
        if type_.kind in TIME_KINDS and not _USUAL_TIME.fullmatch(pattern_of(self._call, type_.kind)):
            return let(f"CASE WHEN shown = {ODD} THEN {ODD} ELSE {self._of_text('shown', is_first)} END", shown=text)
        return text if self.null == "''" and not self.quotes_all else f"coalesce({self._as_it_is(text)}, {self.null})"


@scalar("CsvLine")
def csv_line(call: Call, *values: str) -> str:
    """A line of a CSV file. NaN, infinities and very large or small numbers go to Spark's code."""
    style = _Style(call)
    pairs = enumerate(zip(values, call.args, strict=True))
    fields = [style.field(value, arg.type, index == 0) for index, (value, arg) in pairs]
    if len(fields) == 1:  # Spark leaves out a line with nothing in it.
        return settled(call, f"coalesce(nullif({fields[0]}, '') || {sql.text(style.line_end)}, '')")
    return settled(call, f"concat({f', {sql.text(style.separator)}, '.join(fields)}, {sql.text(style.line_end)})")
