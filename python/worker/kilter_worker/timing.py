"""The clock, which runs around the model's call only."""

from __future__ import annotations

from itertools import cycle, islice
from statistics import median
from time import perf_counter
from typing import Any, Callable

from .model import Array, Model

# Each may become a DataFrame, which takes longer to make than most models take to score it.
MOST_BATCHES = 1024


def clock_step() -> float:
    steps: list[float] = []
    while len(steps) < 15:
        start = perf_counter()
        step = perf_counter() - start
        if step > 0:
            steps.append(step)
    return median(steps)


class Timer:
    def __init__(self, model: Model, batches: Array) -> None:
        self.call: Callable[[Any], object]
        self.name, self.call = model.timed_call()
        self.batches = cycle([model.prepare(batch) for batch in batches[:MOST_BATCHES]])

    def time(self, plan: dict[str, Any]) -> dict[str, Any]:
        call = self.call
        warm_until = perf_counter() + plan["warm_seconds"]
        while perf_counter() < warm_until:
            call(next(self.batches))
        seconds: list[float] = []
        stop = perf_counter() + (plan["seconds"] or float("inf"))
        while len(seconds) < plan["samples"]:
            group = list(islice(self.batches, plan["group"]))
            start = perf_counter()
            for batch in group:
                call(batch)
            end = perf_counter()
            seconds.append((end - start) / len(group))
            if end >= stop and len(seconds) >= plan["least_samples"]:
                break
        return {"seconds": seconds, "clock_step": clock_step()}
