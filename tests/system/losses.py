"""A query whose region can't be computed a second time, and ways to lose its blocks once it has finished."""

from contextlib import suppress
from pathlib import Path

import psutil
from pyspark import TaskContext

from tests import sessions
from tests.system.processes import EXECUTOR, started

KEYS, ROWS = 3000, 30_000
TOTALS = [(key, sum(range(key, ROWS, KEYS))) for key in range(KEYS)]
SEVERAL_TASKS = {"spark.stoker.singleTask.maxBytes": "0", "spark.stoker.task.bytes": "16k"}


def totals(spark, folder, kind="long"):
    """Gives the frame, and a function after which native tasks refuse its file. Spark still reads the same rows."""
    (path := folder / "rows.csv").write_text("".join(f"{n % KEYS},{n}\n" for n in range(ROWS)))

    def spoil():
        with path.open("a") as file:
            file.write("\n")

    return spark.read.csv(str(path), f"k long, n {kind}").groupBy("k").sum("n").toDF("k", "total"), spoil


def removing_shuffle_files():
    folder = Path(sessions.SCRATCH)
    return lambda: [path.unlink() for path in list(folder.rglob("shuffle_*.data"))]


def killing_executors():
    """Those that are running now. A task may call it, so its own goes last."""
    victims = [process.pid for process in started(EXECUTOR)]

    def kill():
        above = {process.pid for process in psutil.Process().parents()}
        for pid in sorted(victims, key=above.__contains__):
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()

    return kill


def struck(frame, folder, *mishaps, task=1):
    """The same rows through one of Spark's operators. One task brings on the mishaps when it has its rows, once."""
    mark = folder / "struck"

    def passed(batches):
        batches = list(batches)
        if TaskContext.get().partitionId() == task and not mark.exists():
            mark.touch()
            for mishap in mishaps:
                mishap()
        yield from batches

    return frame.mapInArrow(passed, frame.schema)
