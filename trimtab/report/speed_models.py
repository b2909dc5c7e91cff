"""What a run with a benchmark reports. Each slowdown is in percent of the plain build's cost."""

import pydantic


class TimedBuild(pydantic.BaseModel):
    name: str
    bytes: int
    slowdown: float


class Looser(pydantic.BaseModel):
    """A choice with fewer fast functions, before the searches."""

    slowdown: float
    saved_bytes: int


class Speed(pydantic.BaseModel):
    max_slowdown: float
    plain_cost: float
    """Seconds of CPU time, or the benchmark's own figure."""
    noise: float
    """By how much one run usually differs from the next, in percent."""
    slowdown: float
    slowdown_at_most: float
    """With a confidence of 99%."""
    pairs: int
    stock_builds: list[TimedBuild]
    stock_best: str
    """The name of the smallest that is within the limit."""
    fast_functions: list[str]
    fast_level: str | None = None
    """Theirs with clang, if it is not the build's own."""
    looser: list[Looser]

    def __str__(self) -> str:
        limit = (
            f"The benchmark costs {self.slowdown:+.1f}% against the plain build; the limit is {self.max_slowdown:g}%."
        )
        if self.pairs < 2:
            return limit
        return f"{limit} By {self.pairs} pairs of runs, it is at most {self.slowdown_at_most:+.1f}%."
