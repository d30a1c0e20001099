"""Names from pendulum 1 and 2, which Airflow 1.10 and 2 came with. Each is one that pendulum 3 would refuse."""

import functools
from types import ModuleType
from typing import Any

import pendulum


class _CallableModule(ModuleType):
    def __call__(self, name: str | int) -> Any:
        return pendulum.timezone(name)


@functools.cache
def restore_old_names() -> None:
    current = pendulum.datetime

    @functools.wraps(current)
    def datetime(*args: Any, **kwargs: Any) -> pendulum.DateTime:
        if "tzinfo" in kwargs:
            kwargs["tz"] = kwargs.pop("tzinfo")
        return current(*args, **kwargs)

    vars(pendulum).update(
        datetime=datetime,
        Pendulum=pendulum.DateTime,
        Period=pendulum.Interval,
        period=pendulum.interval,
        utcnow=functools.partial(pendulum.now, "UTC"),
    )
    pendulum.tz.timezone.__class__ = _CallableModule  # it was a function
