"""How native code gives up."""


class Rerun(Exception):
    """Native code met something that it cannot settle. The message is the reason, and holds no data."""


class OutOfMemory(Rerun):
    pass


class Unusable(Rerun):
    """This worker will never run a task."""
