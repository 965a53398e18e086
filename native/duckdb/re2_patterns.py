"""Java's regular expressions in RE2's syntax, with the facts that decide where the two engines agree.

Both prefer the leftmost match and the earlier alternative. They part over empty matches, `$` and `\\b`.
"""

import functools
import re
from collections.abc import Iterator

from stoker.native.duckdb.code_points import CodePoints
from stoker.native.duckdb.java_regex import Anchor, Group, Parser, Repeat, Term, refusal

_ANCHORS = {"start": r"\A", "end": r"\z", "last line": r"\z", "word": r"\b"}
# RE2's limits, with room to spare in the second.
_MAX_REPETITIONS = 1000
_MAX_SIZE = 20_000
_MAX_GROUP = 9
_REPLACEMENT_PIECE = re.compile(r"\\(?P<escaped>.)|\$(?P<digits>[0-9]+)|.", re.DOTALL)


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


def _spell(term: Term) -> str:
    match term:
        case CodePoints():
            return term.re2()
        case Anchor():
            return _ANCHORS[term.kind]
        case Repeat():
            most = "" if term.most is None else term.most
            return f"{_spell(term.body)}{{{term.least},{most}}}{'?' * term.lazy}"
        case Group():
            body = "|".join("".join(_spell(part) for part in branch) for branch in term.branches)
            return f"({body})" if term.number else f"(?:{body})"


def _overlap(tree: Group, ahead: Group) -> str | None:
    """RE2 consumes the one character that Java only looks at, so it misses a match that begins there. The pattern
    returned finds every text that could have one. None if no text could."""
    body = Group((tree.branches[0][:-1],))
    seen = [branch[0] for branch in ahead.branches if len(branch) == 1 and not isinstance(branch[0], Repeat)]
    if (
        len(tree.branches) > 1
        or _may_be_empty(body)
        or len(seen) < len(ahead.branches)
        or (ahead.number or 0) > _MAX_GROUP
    ):
        raise refusal("a lookahead, other than for one character after each match")
    own, next_ones = (
        [span for term in terms if isinstance(term, CodePoints) for span in term.ranges]
        for terms in (_walk(body), seen)
    )
    meets = any(low <= last and first <= high for low, high in own for first, last in next_ones)
    return 2 * _spell(body) if meets else None


class Pattern:
    """In `re2`, `$` is the very end, which is right unless the text ends in a line break."""

    def __init__(self, java: str, to_replace: bool = False) -> None:
        parsed = Parser(java, may_look_ahead=to_replace)
        self._ahead = parsed.ahead
        self.overlap = _overlap(parsed.tree, parsed.ahead) if parsed.ahead else None
        tree, self._groups = parsed.tree, parsed.groups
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
        self.re2 = _spell(tree)
        self.anchors = {term.kind for term in self._terms if isinstance(term, Anchor)}
        self.may_be_empty, self.is_anchored = _may_be_empty(tree), _is_anchored(tree)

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
        if not 0 <= number <= min(self._groups, _MAX_GROUP):
            raise refusal(f"a reference to a missing group, or to one past the first {_MAX_GROUP}")
        if self._ahead and not number:
            raise refusal("a lookahead and a reference to the whole match")
        if number in self._unreliable:
            raise refusal("a reference to a repeated group")
        return number

    def replacement(self, java: str) -> str:
        put_back = f"\\{self._ahead.number}" if self._ahead else ""
        return "".join(map(self._replacement_piece, _REPLACEMENT_PIECE.finditer(java))) + put_back

    def _replacement_piece(self, piece: re.Match[str]) -> str:
        if digits := piece["digits"]:
            # Java reads as many digits as still name a group.
            used = 1
            while used < len(digits) and int(digits[: used + 1]) <= self._groups:
                used += 1
            return f"\\{self.group(int(digits[:used]))}{digits[used:]}"
        if piece[0] in ("$", "\\"):
            raise refusal("a name or a lone escape in its replacement")
        return (piece["escaped"] or piece[0]).replace("\\", "\\\\")


@functools.lru_cache(maxsize=256)
def translate(java: str, to_replace: bool = False) -> Pattern:
    return Pattern(java, to_replace)
