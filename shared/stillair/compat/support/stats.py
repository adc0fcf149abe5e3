"""`Stats`, as in an Airflow that has no StatsD or OpenTelemetry set up: metrics go nowhere."""

import time
from typing import Self


class Timer:
    # The duration is in milliseconds, and is set when the timer stops.
    duration: float | None = None

    def start(self) -> Self:
        self._started = time.perf_counter()
        return self

    def stop(self, send: bool = True) -> None:
        self.duration = 1000 * (time.perf_counter() - self._started)

    __enter__ = start

    def __exit__(self, *error: object) -> None:
        self.stop()


class Stats:
    has_no_effect = "Stats has no effect: Stillair has no StatsD. Send metrics to CloudWatch from the task."

    @staticmethod
    def incr(*args: object, **kwargs: object) -> None: ...

    decr = gauge = timing = incr

    @staticmethod
    def timer(*args: object, **kwargs: object) -> Timer:
        return Timer()
