"""From the entries of `callbacks` and `log.to` to the objects that they name."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

from rlrun.config.schema import Config, Section
from rlrun.core.errors import UsageError, unknown_name
from rlrun.system.importing import check_arguments, import_object, require_extra

EVENTS = ("on_start", "on_log", "on_evaluation", "on_checkpoint", "on_end")
TRACKERS = {
    "wandb": "rlrun.runs.trackers.wandb:WandbLogger",
    "mlflow": "rlrun.runs.trackers.mlflow:MlflowLogger",
}

Maker = Callable[[], Any]
"""Each run gets its own object, also in a sweep."""


def check(config: Config) -> None:
    """Refuse an entry that names nothing fit, without making any object."""
    callback_makers(config)
    logger_makers(config)


def callback_makers(config: Config) -> list[Maker]:
    makers: list[Maker] = []
    for entry in config.callbacks:
        target = import_object(_name(entry, "callbacks"))
        if isinstance(target, type):
            check_callback(target)
            makers.append(_with_arguments(target, entry))
        else:
            function = target if isinstance(entry, str) else _with_arguments(target, entry, "run")
            makers.append(functools.partial(check_callback, function))
            check_callback(function)
    return makers


def check_callback(callback: Any) -> Any:
    """Returns it, if it hears of any event."""
    if any(hasattr(callback, event) for event in EVENTS):
        return callback
    name = getattr(callback, "__name__", type(callback).__name__)
    for method in dir(callback):
        if method.startswith("on_"):
            raise unknown_name(f"event in the callback {name}", method, EVENTS)
    if "__call__" not in dir(callback):
        raise UsageError(f"The callback {name} must be a function, or have {', '.join(EVENTS)}.")
    if not isinstance(callback, type):
        check_arguments(callback, ("run",), {}, f"the callback {name}, which is given the run")
    return callback


def logger_makers(config: Config) -> list[tuple[str, Maker]]:
    """With their names. A tracker's client is imported only when its logger is made."""
    makers: list[tuple[str, Maker]] = []
    for entry in config.log.to:
        name = _name(entry, "log.to")
        if entry == name and name in TRACKERS:
            require_extra(name, f"log.to=[{name}]")
            makers.append((name, lambda name=name: import_object(TRACKERS[name])()))  # type: ignore[misc]
        elif not re.search("[.:]", name):
            raise unknown_name("logger", name, [*TRACKERS, "module:Class"])
        elif not hasattr(target := import_object(name), "write"):
            raise UsageError(f"The logger {name} lacks write. See rlrun.parts.Logger.")
        else:
            makers.append((name, _with_arguments(target, entry)))
    return makers


def _name(entry: str | Section, key: str) -> str:
    name = entry.get("_target_") if isinstance(entry, Mapping) else entry
    if not isinstance(name, str):
        raise UsageError(f"The entry {entry} of {key} needs a _target_ that names its class.")
    return name


def _with_arguments(target: Any, entry: str | Section, *later: str) -> functools.partial[Any]:
    kwargs = {} if isinstance(entry, str) else {k: v for k, v in entry.items() if k != "_target_"}
    check_arguments(target, later, kwargs, getattr(target, "__name__", str(entry)))
    return functools.partial(target, **kwargs)
