"""Which scans of CSV and JSON Lines run natively, and how their lines are read."""

from collections.abc import Sequence

from stoker.native.io.text import lines
from stoker.native.io.text.times import pattern_for
from stoker.planner.context import Context
from stoker.planner.messages.plans import CsvFacts, TableFacts, TextFacts
from stoker.rewrite.ir.formats import Csv, JsonLines, Times
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.plans import ScanColumn
from stoker.rewrite.ir.types import TIME_KINDS, Type

CSV = "org.apache.spark.sql.execution.datasources.csv.CSVFileFormat"
JSON = "org.apache.spark.sql.execution.datasources.json.JsonFileFormat"
# These options are followed here, or concern only the listing of files, schema inference, writing or odd lines.
_SHARED_OPTIONS = """path paths basepath pathglobfilter recursivefilelookup modifiedbefore modifiedafter
    ignorecorruptfiles ignoremissingfiles mergeschema mode columnnameofcorruptrecord dateformat timestampformat
    timestampntzformat timezone samplingratio enabledatetimeparsingfallback compression codec"""
_OPTIONS = {
    CSV: f"""{_SHARED_OPTIONS} sep delimiter quote escape comment header nullvalue ignoreleadingwhitespace
        ignoretrailingwhitespace inferschema preferdate quoteall escapequotes unescapedquotehandling
        multiline""".split(),
    JSON: f"""{_SHARED_OPTIONS} primitivesasstring prefersdecimal dropfieldifallnull infertimestamp ignorenullfields
        allowcomments allowunquotedfieldnames allowsinglequotes allownumericleadingzeros allownonnumericnumbers
        allowbackslashescapinganycharacter allowunquotedcontrolchars""".split(),
}
UTF_8 = ["utf-8", "utf8"]
_DEFAULTS = {
    "multiline": ["false"],
    "enforceschema": ["true"],
    "locale": ["en-us"],
    "encoding": UTF_8,
    "charset": UTF_8,
}
# Spark divides a larger bzip2 file among tasks, and the worker would not.
_MOST_BZIP2_BYTES = 128 << 20
_BYTES_PER_VALUE = {CSV: 7, JSON: 24}
_COMPRESSION_RATIO = 4


def _check_files(table: TableFacts) -> None:
    for key, value in table.options.items():
        if key not in _OPTIONS[table.format] and str(value).lower() not in _DEFAULTS.get(key, ()):
            raise Unsupported(f"the option {key}")
    path, size = (table.largest.path, table.largest.size) if table.largest else ("", 0)
    if path.endswith(lines.OTHER_CODECS) or (path.endswith(".bz2") and size > _MOST_BZIP2_BYTES):
        raise Unsupported(f"text compressed as {path.rpartition('.')[2]}")


def _times(options: TextFacts, columns: Sequence[ScanColumn], context: Context) -> Times:
    kinds = {column.type.kind for column in columns}
    formats = [(kind, pattern) for kind, pattern in zip(TIME_KINDS, options.formats, strict=True) if kind in kinds]
    if formats and context.session.time_parser_policy == "LEGACY":
        raise Unsupported("dates in text, under the legacy parser")
    zone = tuple(options.zone) if "timestamp" in kinds else ()
    return Times(tuple((kind, pattern_for(kind, pattern)) for kind, pattern in formats), zone)


def _csv(table: TableFacts, corrupt: str, options: CsvFacts, columns: Sequence[ScanColumn], times: Times) -> Csv:
    separator, quote, escape, comment = options.separator, options.quote, options.escape, options.comment
    marks = [separator, quote, escape, comment or "#"]
    if any(len(mark) != 1 or not mark.isascii() or mark in "\r\n" for mark in marks) or separator in (quote, escape):
        raise Unsupported("a separator, quote, escape or comment that is not one ASCII character")
    if escape == "\0" != quote:
        raise Unsupported("CSV with quotes and no escape")
    if options.multi_line and (options.prunes or comment is not None or quote == "\0"):
        raise Unsupported("CSV with multiLine and comments, pruned columns or no quotes")
    if not (options.prunes or options.multi_line) or ((options.trims_left or options.trims_right) and separator == " "):
        raise Unsupported("CSV without column pruning, or with blanks that are both trimmed and separators")
    if any(column.type.kind == "binary" for column in columns):
        raise Unsupported("a binary column in CSV")
    names = [column.name for column in table.all_data_columns if column.name != corrupt]
    places = {name: position for position, name in enumerate(names)}
    if len(places) < len(names):
        raise Unsupported("CSV with two columns of one name")
    positions = tuple(places.get(column.name) for column in columns)
    # Spark counts a line's fields only if it reads them all.
    reads_all = options.multi_line or len(set(positions) - {None}) == len(names)
    width = len(names) if reads_all and (options.mode != "PERMISSIVE" or None in positions) else None
    return Csv(
        times,
        positions,
        width,
        separator,
        quote,
        escape,
        comment,
        options.header,
        options.null_value,
        options.trims_left,
        options.trims_right,
        options.multi_line,
    )


def _check_json_type(type_: Type, nested: bool = False) -> None:
    if type_.kind in ("map", "binary") or (nested and type_.kind in ("float", *TIME_KINDS)):
        raise Unsupported(f"JSON with {'a nested' if nested else 'a'} value of type {type_.kind}")
    if len(set(type_.names)) < len(type_.names):
        raise Unsupported("JSON with two fields of one name")
    for child in type_.children:
        _check_json_type(child, nested=True)


def text_format(table: TableFacts, columns: Sequence[ScanColumn], context: Context) -> Csv | JsonLines:
    """`columns` are those that the scan reads from the files."""
    if table.text is None:
        raise Unsupported("options that Spark does not accept")
    _check_files(table)
    corrupt = table.text.corrupt
    only_corrupt = [column.name for column in columns] == [corrupt]
    if only_corrupt or any(column.name == corrupt and column.kind != "string" for column in table.all_data_columns):
        raise Unsupported("a use of the column for corrupt records that Spark refuses")
    times = _times(table.text, columns, context)
    if table.text.csv:
        return _csv(table, corrupt, table.text.csv, columns, times)
    for column in columns:
        _check_json_type(column.type)
    return JsonLines(times, corrupt)


def expansion(table: TableFacts | None) -> int:
    """About how many bytes are parsed for each that is stored."""
    compressed = table and table.text and table.largest and table.largest.path.endswith(tuple(lines.CODECS))
    return _COMPRESSION_RATIO if compressed else 1


def estimated_rows(table: TableFacts, size: int) -> int:
    line_bytes = _BYTES_PER_VALUE[table.format] * max(1, len(table.all_data_columns))
    return size * expansion(table) // line_bytes
