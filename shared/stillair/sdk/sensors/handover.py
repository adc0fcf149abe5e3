"""A poking sensor that outlasts its worker starts `execute` again in the next. This carries its data over."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from stillair.engine.tries import HANDED_OVER
from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import AirflowFailException, AirflowRescheduleException
from stillair.sdk.execution import xcom

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.execution.instance import TaskInstance

# In the memo: by name, the attributes that pokes have changed.
SENSOR_DATA = "sensor_data"


class SensorState:
    def __init__(self, sensor: BaseOperator, ti: TaskInstance) -> None:
        """Make it just before the first poke."""
        self._sensor, self._ti = sensor, ti
        self._at_first = _data_of(sensor)
        self._set_up = _set_up_by_own_code(sensor, ti)
        vars(sensor).update(xcom.decode(ti.memo.pop(SENSOR_DATA, {})))

    @contextmanager
    def handed_over(self) -> Iterator[None]:
        """Around a wait between pokes."""
        try:
            yield
        except AirflowRescheduleException:
            if HANDED_OVER not in self._ti.memo:
                raise
            if self._set_up:
                raise AirflowFailException(
                    f"The sensor {self._ti.task_id} has outlasted its worker. Going on in another would run "
                    f"its execute() again, which set self.{self._set_up[0]} and so may start a job twice. "
                    "Start the job in a task of its own, or route the sensor to a Fargate queue."
                ) from None
            self._ti.memo[SENSOR_DATA] = {
                name: json.loads(text)
                for name, text in _data_of(self._sensor).items()
                if text != self._at_first.get(name) and not secrets.known_in(text.decode())
            }
            raise


def _data_of(sensor: BaseOperator) -> dict[str, bytes]:
    """What an XCom could hold. Clients, and whatever else a cached property gives, are made again."""
    data = {}
    for name, value in vars(sensor).items():
        if not isinstance(getattr(type(sensor), name, None), cached_property):
            with suppress(Exception):
                xcom.load(text := xcom.dump(name, value))
                data[name] = text
    return data


def _set_up_by_own_code(sensor: BaseOperator, ti: TaskInstance) -> list[str]:
    """Ids and the like, which a team's own `execute` has set. The providers' sensors only look."""
    if type(sensor).execute.__module__.startswith(("stillair.", "airflow.")):
        return []
    return [
        name
        for name, value in vars(sensor).items()
        if type(value) in (str, int, dict, list) and value and value is not ti.task_before_execute.get(name)
    ]
