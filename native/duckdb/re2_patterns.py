"""Java's regular expressions in RE2's syntax, with the facts that decide where the two engines agree.

Both prefer the leftmost match and the earlier alternative. They part over empty matches, `$` and `\\b`.

RE2 has no lookahead. For one that ends a pattern, the text is given a `MARK` at each place where the lookahead holds.
The pattern then steps over marks, and has to end on one.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace

from stoker.native.duckdb.code_points import CodePoints
from stoker.native.duckdb.java_regex import LINE_ENDS, Anchor, Group, Parser, Repeat, Term, refusal

MARK = "\uffff"
_ANCHORS = {"start": r"\A", "end": r"\z", "last line": r"\z", "word": r"\b"}
# RE2's limits, with room to spare in the second.
_MAX_REPETITIONS = 1000
_MAX_SIZE = 20_000
_MAX_GROUP = 9
_REPLACEMENT_PIECE = re.compile(r"\\(?P<escaped>.)|\$(?P<digits>[0-9]+)|\$\{(?P<name>\w+)\}|.", re.DOTALL)


def _walk(term: Term) -> Iterator[Term]:
    yield term
    if isinstance(term, Repeat):
        yield from _walk(term.body)
    elif isinstance(term, Group):
        for branch in term.branches:
            for part in branch:
                yield from _walk(part)


def _may_be_empty(term: Term) -> bool:
    match term:
        case Repeat():
            return term.least == 0 or _may_be_empty(term.body)
        case Group():
            return any(all(map(_may_be_empty, branch)) for branch in term.branches)
    return isinstance(term, Anchor)


def _is_anchored(term: Term) -> bool:
    if isinstance(term, Group):
        return all(branch and _is_anchored(branch[0]) for branch in term.branches)
    return term == Anchor("start")


def _size(term: Term, copies: int = 1) -> int:
    """Roughly the instructions that RE2 compiles, which spells out counted repetitions."""
    match term:
        case Repeat():
            copies *= max(term.least, term.most or 1)
            return _size(term.body, copies) if copies <= _MAX_REPETITIONS else _MAX_SIZE + 1
        case Group():
            return copies + sum(_size(part, copies) for branch in term.branches for part in branch)
        case CodePoints():
            return copies * sum(1 if high < 0x80 else 8 for _, high in term.ranges)
    return copies


def _closing_dollars(term: Term, before: Term | None = None) -> Iterator[Term | None]:
    """For each `$` that nothing follows, the term before it."""
    if isinstance(term, Group):
        for branch in filter(None, term.branches):
            yield from _closing_dollars(branch[-1], branch[-2] if len(branch) > 1 else None)
    elif term == Anchor("last line"):
        yield before


def _swallowed(term: Term | None) -> CodePoints:
    """The line terminators that a term takes whenever it can, leaving none for a `$` to stop at."""
    greedy = isinstance(term, Repeat) and term.most is None and not term.lazy
    body = term.body if greedy and isinstance(term, Repeat) else None
    return body if isinstance(body, CodePoints) and "\n" in body and "\r" in body else CodePoints()


def _over_marks(term: Term) -> Term:
    match term:
        case CodePoints():
            return Group(((Repeat(CodePoints.of(MARK), 0, 1, lazy=False), term & ~CodePoints.of(MARK)),))
        case Repeat():
            return replace(term, body=_over_marks(term.body))
        case Group():
            return replace(term, branches=tuple(tuple(map(_over_marks, branch)) for branch in term.branches))
    return term


def _spell(term: Term, boundaries: bool) -> str:
    match term:
        case CodePoints():
            return term.re2()
        case Anchor():
            return _ANCHORS[term.kind] if boundaries or term.kind != "word" else ""
        case Repeat():
            most = "" if term.most is None else term.most
            return f"{_spell(term.body, boundaries)}{{{term.least},{most}}}{'?' * term.lazy}"
        case Group():
            body = "|".join("".join(_spell(part, boundaries) for part in branch) for branch in term.branches)
            return f"({body})" if term.number else f"(?:{body})"


class Pattern:
    """In `re2`, `$` is the very end, which is right unless the text ends in one of `doubtful_endings`."""

    def __init__(self, java: str) -> None:
        parsed = Parser(java)
        tree, self._names, self.uses_categories = parsed.tree, parsed.names, parsed.uses_categories
        self.lookahead = parsed.lookahead
        if self.lookahead:
            if _may_be_empty(tree) or any(isinstance(term, Anchor) and term.kind != "start" for term in _walk(tree)):
                raise refusal("a lookahead after an anchor or an empty match")
            tree = Group(((_over_marks(tree), CodePoints.of(MARK)),))
        self._terms = list(_walk(tree))
        repeats = [term for term in self._terms if isinstance(term, Repeat)]
        if any(_may_be_empty(term.body) and (term.most != 1 or isinstance(term.body, Anchor)) for term in repeats):
            raise refusal("a repetition of something that may be empty")
        if _size(tree) > _MAX_SIZE:
            raise refusal("too many repetitions")
        # Java may keep what these captured in a round that it later gave up.
        self._unreliable = {
            inner.number
            for term in repeats
            if term.most != 1 or _may_be_empty(term.body)
            for inner in _walk(term)
            if isinstance(inner, Group)
        }
        self.re2, self.without_boundaries = _spell(tree, True), _spell(tree, False)
        self.anchors = {term.kind for term in self._terms if isinstance(term, Anchor)}
        self.may_be_empty, self.is_anchored = _may_be_empty(tree), _is_anchored(tree)

        closing = list(_closing_dollars(tree))
        self.dollars_close = len(closing) == self._terms.count(Anchor("last line"))
        looks_at_dollar = self.lookahead and self.lookahead.has_dollar
        self.doubtful_endings = LINE_ENDS if looks_at_dollar or not self.dollars_close else CodePoints()
        for before in closing:
            self.doubtful_endings |= LINE_ENDS & ~_swallowed(before)

    @property
    def plain_text(self) -> str | None:
        """The only text that matches, for a pattern that is just a run of characters."""
        tree, *terms = self._terms
        letters = [term.only for term in terms if isinstance(term, CodePoints) and term.only]
        plain = isinstance(tree, Group) and len(tree.branches) == 1 and len(letters) == len(terms)
        return "".join(letters) if plain else None

    @property
    def matches_surrogates(self) -> bool:
        """After an empty match Java steps on by half a character, which such a pattern could then match."""
        return any(isinstance(term, CodePoints) and "\udc00" in term for term in self._terms)

    def group(self, number: int) -> int:
        if not 0 <= number <= min(len(self._names), _MAX_GROUP):
            raise refusal(f"a reference to a missing group, or to one past the first {_MAX_GROUP}")
        if number in self._unreliable:
            raise refusal("a reference to a repeated group")
        return number

    def replacement(self, java: str) -> str:
        return "".join(map(self._replacement_piece, _REPLACEMENT_PIECE.finditer(java)))

    def _replacement_piece(self, piece: re.Match[str]) -> str:
        if digits := piece["digits"]:
            # Java reads as many digits as still name a group.
            used = 1
            while used < len(digits) and int(digits[: used + 1]) <= len(self._names):
                used += 1
            return f"\\{self.group(int(digits[:used]))}{digits[used:]}"
        if piece["name"] and piece["name"] in self._names:
            return f"\\{self.group(self._names.index(piece['name']) + 1)}"
        if piece["name"] or piece[0] in ("$", "\\"):
            raise refusal("a malformed replacement")
        return (piece["escaped"] or piece[0]).replace("\\", "\\\\")


@functools.lru_cache(maxsize=256)
def translate(java: str) -> Pattern:
    return Pattern(java)
