"""Answers the bridge's calls."""

import traceback

import msgspec

from stoker import settings
from stoker.native.failures import Unusable
from stoker.native.io.sources import Sources
from stoker.native.user_functions import UserCode
from stoker.planner import (
    containers,
    context,
    delta_writes,
    fills,
    operators,
    python_operators,
    python_udfs,
    regions,
    writes,
)
from stoker.planner.messages import calls as m
from stoker.planner.runs import Run
from stoker.planner.spark_plan import link_nodes

_RESTARTED = "the planner was restarted"
_REQUESTS = {
    kind.__name__: kind
    for kind in (
        m.Hello,
        m.ContainerRequest,
        m.FunctionsRequest,
        m.PlanRequest,
        m.FillRequest,
        m.Start,
        m.Advance,
        m.Redo,
        m.Abandon,
    )
}


class Service:
    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        self._runs: dict[str, Run] = {}

    def call(self, kind: str, text: str) -> str:
        try:
            answer = self._answer(msgspec.json.decode(text, type=_REQUESTS[kind]))
        except (settings.SettingError, Unusable) as error:
            answer = m.Refusal(str(error), f"Stoker leaves queries on Spark: {error}")
        except Exception as error:  # A bug must not fail the job. Its message may quote the query, so it is left out.
            reason = f"bug: {type(error).__name__} in the planner"
            frames = "".join(traceback.format_tb(error.__traceback__)[-6:])
            answer = m.Refusal(reason, f"Stoker left a query on Spark ({reason}). Please report it.\n{frames}")
        reply = m.Reply(refusal=answer) if isinstance(answer, m.Refusal) else m.Reply(answer)
        return msgspec.json.encode(reply).decode()

    def _answer(self, request: object) -> object:
        match request:
            case m.Hello():
                read = [*operators.TRANSLATORS, writes.COMMAND, delta_writes.FILES, *python_operators.OPERATORS]
                return m.Greeting(read, context.KEYS, context.PREFIXES)
            case m.ContainerRequest():
                return containers.choose(request)
            case m.FunctionsRequest():
                return python_udfs.declare(self._user_code, request.spark)
            case m.PlanRequest():
                with Sources(request.sources) as sources:
                    nodes = link_nodes(request.nodes)
                    return regions.choose(nodes, context.Context(request.session, sources, nodes))
            case m.FillRequest():
                return fills.order(request, context.Context(request.session, Sources()))
            case m.Start():
                return self._step(request.run, Run(request))
            case m.Advance():
                if not (run := self._runs.pop(request.run, None)):
                    return m.Refusal(_RESTARTED)
                run.resume(request.written)
                return self._step(request.run, run)
            case m.Redo():
                return run.redo(request) if (run := self._runs.get(request.run)) else m.Refusal(_RESTARTED)
            case m.Abandon() if run := self._runs.pop(request.run, None):
                run.resume(None)
        return None

    def _step(self, key: str, run: Run) -> m.Step | m.Refusal:
        step = run.next_step()
        if isinstance(step, m.Step) and not step.result:
            self._runs[key] = run
        return step
