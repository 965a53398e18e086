"""Runs the engines one after another, and ranks them."""

import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from stoker.answers.rows import Rows, difference_beyond_sums, same_across_engines
from stoker.tpch.peers.contestant import Contestant
from stoker.tpch.peers.engines import Rig, Work


@dataclass
class Timing:
    """One query or job on one engine. After a `failure`, the time limit stands for its time."""

    runs: list[float] = field(default_factory=list)
    failure: str | None = None
    differs: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.runs)


Standings = dict[str, dict[str, Timing]]


def _measure(
    engine: str,
    rig: Rig,
    suite: Mapping[str, Work],
    rounds: int,
    limit: float,
    warm: bool,
    agrees: Callable[[str, Rows], bool],
) -> dict[str, Timing]:
    """Each round runs the whole suite. A process that is lost is replaced, and the new one is warmed up again."""
    timings = {name: Timing() for name in suite}
    pending = [name for _ in range(rounds) for name in suite]
    while pending := [name for name in pending if not timings[name].failure]:
        sound = [name for name, timing in timings.items() if not timing.failure]
        turns = [(name, False) for name in (sound if warm else sound[:1])] + [(name, True) for name in pending]
        with Contestant(engine, rig) as contestant:
            for name, timed in turns:
                if timings[name].failure:
                    continue
                answer = contestant.ask(suite[name], limit)
                if "failure" in answer:
                    timings[name] = Timing([limit], answer["failure"])
                elif timed:
                    pending.remove(name)
                    timings[name].runs.append(answer["seconds"])
                    timings[name].differs |= not agrees(name, answer["rows"])
                outcome = answer.get("failure") or format(answer["seconds"], ".2f")
                print(f"{engine} {name}{'' if timed else ', to warm up'}: {outcome}", file=sys.stderr)
                if "seconds" not in answer:
                    break
    return timings


def contest(
    engines: Sequence[str], rig: Rig, suite: Mapping[str, Work], rounds: int, limit: float, warm: bool = False
) -> Standings:
    """By engine, then by name. The first answer is the reference, so Spark runs first if it takes part.

    An engine warms up on the first of the suite, or with `warm` on all of it.
    """
    reference: dict[str, Rows] = {}

    def roughly(name: str, rows: Rows) -> bool:
        return same_across_engines(reference.setdefault(name, rows), rows)

    def exactly(name: str, rows: Rows) -> bool:
        return difference_beyond_sums(reference.setdefault(name, rows), rows) is None

    return {
        engine: _measure(engine, rig, suite, rounds, limit, warm, exactly if engine == "stoker" else roughly)
        for engine in sorted(engines, key=lambda engine: engine != "spark")
    }
