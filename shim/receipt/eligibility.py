"""Which operators of a logged plan Stoker would leave to Spark. A log shows too little to judge functions."""

from typing import Any

from stoker.planner import python_operators
from stoker.planner.operators import TRANSLATORS
from stoker.reporting import WRAPPERS

_NATIVE = {name.rpartition(".")[2].removesuffix("Exec") for name in TRANSLATORS}
_NATIVE |= {"Scan parquet", "Scan csv", "Scan json", *python_operators.NAMES}
_OF_NO_CONCERN = WRAPPERS | {"AdaptiveSparkPlan", "Exchange", "ReusedExchange", "ReusedSubquery", "WriteFiles"}


def _name(node: dict[str, Any]) -> str:
    words = node["nodeName"].split()
    if words[:2] == ["Execute", "InsertIntoHadoopFsRelationCommand"]:
        return "WriteFiles" if ", Parquet, " in node.get("simpleString", "") else "a write that is not Parquet"
    return " ".join(words[: 2 if words[0] in ("Scan", "Execute") else 1])


def operators(plan: dict[str, Any]) -> tuple[set[str], set[str]]:
    """The names of those that could be native, and of the others."""
    names, pending = set(), [plan]
    while pending:
        names.add(_name(node := pending.pop()))
        pending += node.get("children", ())
    names = {name for name in names - _OF_NO_CONCERN if not name.endswith("QueryStage")}
    return names & _NATIVE, names - _NATIVE
