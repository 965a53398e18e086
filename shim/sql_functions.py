"""Spark's SQL functions as its own registry gives them: their names, their examples, and the classes they become."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

_STATEMENT = re.compile(r"> ((?:SELECT|SET) .*?);$", re.MULTILINE | re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class Example:
    query: str
    settings: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Function:
    """The `group` is Spark's, such as `string_funcs`. `maker` is the simple name of its class, or of its builder."""

    name: str
    group: str
    maker: str
    examples: tuple[Example, ...]


def _each(sequence: Any) -> Iterator[Any]:
    items = sequence.iterator()
    while items.hasNext():
        yield items.next()


def _simple(class_name: str) -> str:
    return class_name.rpartition(".")[2].removesuffix("$")


def _name(call: Any) -> str:
    return _simple(call.getClass().getName())


def _examples(text: str) -> Iterator[Example]:
    settings = {}
    for statement in _STATEMENT.findall(text):
        if found := re.fullmatch(r"SET (\S+?)\s*=\s*(\S+)", statement, re.IGNORECASE):
            settings[found[1]] = found[2]
        elif statement.upper().startswith("SELECT"):
            yield Example(statement, tuple(settings.items()))


def built_in(spark: SparkSession) -> Iterator[Function]:
    jvm: Any = spark._jvm
    registry = jvm.org.apache.spark.sql.catalyst.analysis.FunctionRegistry.builtin()
    for name in _each(registry.listFunction()):
        info = registry.lookupFunction(name).get()
        examples = tuple(_examples(info.getExamples()))
        yield Function(name.funcName(), info.getGroup(), _simple(info.getClassName()), examples)


def _calls(spark: SparkSession, function: Function) -> Iterator[Any]:
    """The function's calls in its examples, once Spark has analysed them."""
    jvm: Any = spark._jvm
    alias = jvm.org.apache.spark.sql.catalyst.analysis.FunctionRegistry.FUNC_ALIAS()
    for example in function.examples:
        try:
            pending = list(_each(spark.sql(example.query)._jdf.queryExecution().analyzed().expressions()))
        except (PySparkException, Py4JJavaError):  # It needs a table, or a feature that is off.
            continue
        while pending:
            tag = (call := pending.pop()).getTagValue(alias)
            if function.name == (tag.get() if tag.isDefined() else call.prettyName()) or function.maker == _name(call):
                yield call
            else:
                pending += _each(call.children())


def _class_of(call: Any, known: Collection[str]) -> str:
    """As the planner names it, after Spark has put in what the call stands for."""
    name = _name(call)
    if name == "StaticInvoke":
        return f"{_simple(call.staticObject().getName())}.{call.functionName()}"
    if name == "Invoke" and "cls" in dir(owner := call.targetObject().dataType()):
        return f"{_simple(owner.cls().getName())}.{call.functionName()}"
    if name in ("With", "KnownNotContainsNull"):
        return _class_of(call.child(), known)
    return _class_of(call.replacement(), known) if name not in known and "replacement" in dir(call) else name


def classes_of(spark: SparkSession, function: Function, known: Collection[str]) -> set[str]:
    """Those of the `known` classes that the function can become. Which one may depend on its arguments' types."""
    if function.maker in known:
        return {function.maker}
    found = {_class_of(call, known) for call in _calls(spark, function) if call.deterministic()}
    return {name for name in (*found, function.maker.removesuffix("ExpressionBuilder")) if name in known}
