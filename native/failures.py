"""How native code gives up."""


class Rerun(Exception):
    """Native code met something that it cannot settle. The message is the reason, and holds no data."""


class BadFile(Rerun):
    """One of the task's files may be the cause, so Spark's own scan may fare better."""


class OddFile(BadFile):
    """Only Spark's reader can judge this file. A task that has none fails so, and runs again with one."""


class UnreadableFile(OddFile):
    pass


class OutOfMemory(Rerun):
    pass


class RowsTooLarge(Rerun):
    pass


class Unusable(Rerun):
    """This worker will never run a task."""
