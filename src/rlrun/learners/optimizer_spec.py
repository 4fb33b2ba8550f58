"""From `learner.optimizer` in a config to what a learner takes."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import optax

from rlrun.core.errors import UsageError, unknown_name
from rlrun.core.fields import Built
from rlrun.system.importing import check_arguments, import_object

OPTIMIZERS = {"adam": optax.adam, "adamw": optax.adamw, "rmsprop": optax.rmsprop, "sgd": optax.sgd}

ALLOWED = f"{', '.join(OPTIMIZERS)}, or a _target_ with its arguments"


class Call(functools.partial[Any]):
    """A `_target_` and its arguments, of which any may be a call too.

    Equal calls compare equal, so the runs of a sweep share one compiled program.
    """

    def __call__(self, /, *args: Any, **more: Any) -> Any:
        keywords = {name: _evaluate(value) for name, value in self.keywords.items()}
        return self.func(*_evaluate(list(self.args)), *args, **keywords, **more)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash(self.func)


def build_optimizer(value: Any, key: str, learner: Mapping[str, Any]) -> str | Call:
    """The `learner`'s `adam_eps` holds for an optimiser that is given by name."""
    if isinstance(value, str) and value in OPTIMIZERS:
        return value
    section = {"_target_": value} if isinstance(value, str) else value
    if not (isinstance(section, Mapping) and isinstance(section.get("_target_"), str)):
        raise UsageError(
            f"{key} must be {ALLOWED}, as in {{_target_:adamw,weight_decay:0.01}}, not {value!r}."
        )
    if section["_target_"] in OPTIMIZERS.keys() - {"sgd"} and "adam_eps" in learner:
        section = {"eps": learner["adam_eps"], **section}
    return _call(section, key, outermost=True)


Optimizer = Annotated[Any, Built(build_optimizer, ALLOWED)]
"""A name in `OPTIMIZERS`, a function that makes an Optax transformation, or a transformation."""


def rate_arguments(make: Callable[..., Any]) -> list[str]:
    """The names under which a function takes a learning rate that it has not been given."""
    parameters = inspect.signature(make).parameters
    given = make.keywords if isinstance(make, functools.partial) else {}
    return [name for name in ("learning_rate", "lr") if name in parameters and name not in given]


def _call(section: Mapping[str, Any], key: str, outermost: bool = False) -> Call:
    name = str(section["_target_"])
    if name not in OPTIMIZERS and not re.search("[.:]", name):
        raise unknown_name("optimizer", name, OPTIMIZERS)
    if not callable(function := OPTIMIZERS.get(name) or import_object(name)):
        raise UsageError(f"{key}: {name} must be a function that makes an Optax transformation.")

    def argument(value: Any) -> Any:
        if isinstance(value, Mapping) and "_target_" in value:
            return _call(value, key)
        return [argument(entry) for entry in value] if isinstance(value, list) else value

    hydra_keys = ("_target_", "_args_", "_partial_")
    keywords = {name: argument(value) for name, value in section.items() if name not in hydra_keys}
    args = argument(list(section.get("_args_", ())))
    check_arguments(function, tuple(args), keywords, key, complete=False)
    call = Call(function, *args, **keywords)
    from_learner = dict.fromkeys(rate_arguments(call) if outermost else ())
    check_arguments(function, tuple(args), keywords | from_learner, key)
    return call


def _evaluate(value: Any) -> Any:
    if isinstance(value, list):
        return [_evaluate(entry) for entry in value]
    return value() if isinstance(value, Call) else value
