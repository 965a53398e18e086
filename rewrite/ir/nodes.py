"""The base of every IR class: immutable, and equal to any node of the same structure."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from operator import attrgetter
from typing import ClassVar


class Unsupported(Exception):
    """Native code cannot give Spark's answer for this part of a plan. The message is the reason in the report.

    It names operators, functions and types, and never holds a literal or a value from the data.
    """


@cache
def field_names(cls: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(cls))


@cache
def _key_of(cls: type) -> Callable[[object], object]:
    return attrgetter("__class__", *(field.name for field in fields(cls) if field.compare))


@dataclass(frozen=True, eq=False)
class Node:
    """Subclasses are `@dataclass(frozen=True, eq=False)`, so that they keep the cached hash."""

    _hash: ClassVar[int] = 0  # Until the node has its own.

    def __hash__(self) -> int:
        if not self._hash:
            cls: type = type(self)
            self.__dict__["_hash"] = hash(_key_of(cls)(self))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        cls: type = type(self)
        key = _key_of(cls)
        return type(other) is cls and hash(self) == hash(other) and key(self) == key(other)


def allow_deep_plans() -> None:
    """Plans are walked by recursion, here and in the engines. Call this before starting the threads that do so."""
    sys.setrecursionlimit(30_000)
    threading.stack_size(128 << 20)
