"""Parses Java's regular expressions. Only the everyday syntax is known, and the rest is refused."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from stoker.native.duckdb.code_points import CodePoints
from stoker.rewrite.ir.nodes import Unsupported


@dataclass(frozen=True)
class Anchor:
    """`last line` is Java's `$`: the end, or the place before a line terminator that ends the text."""

    kind: Literal["start", "end", "last line", "word"]


@dataclass(frozen=True)
class Repeat:
    body: "Term"
    least: int
    most: int | None
    lazy: bool


@dataclass(frozen=True)
class Group:
    """Alternatives, each a sequence of terms. A group that captures has a number."""

    branches: tuple[tuple["Term", ...], ...]
    number: int | None = None


Term: TypeAlias = CodePoints | Anchor | Repeat | Group

LINE_ENDS = CodePoints.of("\n", "\r", "\x85", "\u2028\u2029")
_SHORTHANDS = {
    "d": CodePoints.of("09"),
    "w": CodePoints.of("09", "AZ", "az", "_"),
    "s": CodePoints.of("\t\r", " "),
}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_ANCHORS = {
    "^": Anchor("start"),
    "$": Anchor("last line"),
    r"\A": Anchor("start"),
    r"\Z": Anchor("last line"),
    r"\z": Anchor("end"),
    r"\b": Anchor("word"),
}
_MAX_DEPTH = 40


def refusal(feature: str) -> Unsupported:
    return Unsupported(f"a regular expression with {feature}")


class Parser:
    """Flags are applied while parsing, so the tree has none. `groups` counts those that capture.

    If it `may_look_ahead`, a `(?=...)` at the very end becomes one more group that captures, and is then `ahead`.
    """

    def __init__(self, pattern: str, may_look_ahead: bool = False) -> None:
        self._may_look_ahead = may_look_ahead
        self.ahead: Group | None = None
        self._text, self._at = pattern, 0
        self._flags: frozenset[str] = frozenset()
        self.groups = 0
        self.tree = Group(self._branches(0))
        if self._at < len(self._text):
            raise refusal("an unmatched parenthesis")

    def _take(self, form: str) -> re.Match[str] | None:
        found = re.compile(form, re.DOTALL).match(self._text, self._at)
        if found:
            self._at = found.end()
        return found

    def _branches(self, depth: int) -> tuple[tuple[Term, ...], ...]:
        if depth > _MAX_DEPTH:
            raise refusal("deep nesting")
        branches: list[list[Term]] = [[]]
        while not self._take(r"(?=\))|\Z"):
            if self._take(r"\|"):
                branches.append([])
            elif flags := self._take(r"\(\?([is]*)(?:-([is]*))?\)"):
                self._set_flags(flags)
            else:
                branches[-1].append(self._repeated(self._atom(depth)))
        return tuple(map(tuple, branches))

    def _set_flags(self, found: re.Match[str]) -> None:
        self._flags = (self._flags | set(found[1])) - set(found[2] or "")

    def _repeated(self, term: Term) -> Term:
        most: int | None
        if sign := self._take(r"[*+?]"):
            least, most = int(sign[0] == "+"), 1 if sign[0] == "?" else None
        elif counts := self._take(r"\{([0-9]{1,4})(,([0-9]{1,4})?)?\}"):
            least = int(counts[1])
            most = int(counts[3]) if counts[3] else None if counts[2] else least
        else:
            return term
        if self._take(r"\+"):
            raise refusal("a possessive quantifier")
        if most is not None and most < max(least, 1):
            raise refusal("an empty range of repetitions")
        return Repeat(term, least, most, lazy=bool(self._take(r"\?")))

    def _atom(self, depth: int) -> Term:
        if anchor := self._take(r"[$^]|\\[AZzb]"):
            return _ANCHORS[anchor[0]]
        if self._take(r"\("):
            return self._group(depth + 1)
        if self._take(r"\["):
            return self._class()
        if self._take(r"\."):
            return ~CodePoints() if "s" in self._flags else ~LINE_ENDS
        if self._take(r"[*+?{]"):
            raise refusal("a misplaced quantifier")
        return self._named_set() or self._cased(CodePoints.of(self._letter()))

    def _group(self, depth: int) -> Group:
        outer, number = self._flags, None
        if self._may_look_ahead and self._take(r"\?=(?=[^()]*\)\Z)"):
            self.ahead = Group(self._branches(depth), self.groups + 1)
            if self._take(r"\)"):
                return self.ahead
            raise refusal("an unmatched parenthesis")
        if flags := self._take(r"\?([is]*)(?:-([is]*))?:"):
            self._set_flags(flags)
        elif self._take(r"(?!\?)"):
            number = self.groups = self.groups + 1
        else:
            raise refusal("a lookaround, a named or atomic group, or a flag other than i and s")
        branches = self._branches(depth)
        if not self._take(r"\)"):
            raise refusal("an unmatched parenthesis")
        self._flags = outer
        return Group(branches, number)

    def _cased(self, points: CodePoints) -> CodePoints:
        return points.in_both_ascii_cases() if "i" in self._flags else points

    def _named_set(self) -> CodePoints | None:
        if not (found := self._take(r"\\([dDwWsS])")):
            return None
        points = _SHORTHANDS[found[1].lower()]
        return ~points if found[1].isupper() else points

    def _letter(self) -> str:
        if found := self._take(r"\\(?:x([0-9A-Fa-f]{2})|u([0-9A-Fa-f]{4})|x\{([0-9A-Fa-f]{1,6})\})"):
            point = int(found[1] or found[2] or found[3], 16)
            if 0xD800 <= point < 0xE000 or point > 0x10FFFF:
                raise refusal("an escape that is not a whole character")
            return chr(point)
        if found := self._take(r"\\([tnrfae])"):
            return _CONTROLS[found[1]]
        if found := self._take(r"\\[^A-Za-z0-9]|[^\\]"):
            return found[0][-1]
        raise refusal("a back reference, an unusual escape or an unclosed class")

    def _class(self) -> CodePoints:
        negated, points = self._take(r"\^"), CodePoints()
        if self._take(r"\]"):
            raise refusal("a class that starts with a bracket")
        while not self._take(r"\]"):
            if self._take(r"\[|&&"):
                raise refusal("a nested class or an intersection")
            if named := self._named_set():
                points |= named
            else:
                first = self._letter()
                last = self._letter() if self._take(r"-(?![\[\]])") else first
                if last < first:
                    raise refusal("a range that runs backwards")
                points |= self._cased(CodePoints.of(first + last))
        return ~points if negated else points
