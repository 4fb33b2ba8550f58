"""The released attributes of classes that are still in use."""

import dataclasses
import functools
import operator
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

RENAMED = {
    "Batch": {"stored": "valid", "origin": "indices"},
    "DQNTraining": {"moments": "opt_state"},
    "Head": {"create": "init_params", "run": "forward"},
    "NStepTransition": {"goal": "bootstrap"},
}
"""For each class, from the released name to today's."""

RECORDS_THAT_WERE_TUPLES = (
    *("Obs", "Decision", "Outcome", "Transition", "Batch", "Feedback", "LearnerState"),
    *("NStepTransition", "DQNTraining"),
)


def released(cls: T) -> T:
    """Give a class back what it was released with."""
    renamed = RENAMED.get(cls.__name__, {})
    for old, new in renamed.items():
        method = vars(cls).get(new)
        setattr(cls, old, method if callable(method) else property(operator.attrgetter(new)))
    if cls.__name__ in RECORDS_THAT_WERE_TUPLES:
        _act_as_named_tuple(cls, renamed)
    return cls


def _act_as_named_tuple(cls: Any, renamed: dict[str, str]) -> None:
    """The tuple holds the positional fields, so `a, b = record` outlives any keyword-only one."""
    names = [field.name for field in dataclasses.fields(cls) if not field.kw_only]
    values, init = operator.attrgetter(*names), cls.__init__
    old_names = {new: old for old, new in renamed.items()}

    @functools.wraps(init)
    def init_by_either_name(self: Any, *args: Any, **kwargs: Any) -> None:
        init(self, *args, **{renamed.get(name, name): value for name, value in kwargs.items()})

    if old_names.keys() & set(names):
        cls.__init__ = init_by_either_name
    cls._fields = tuple(old_names.get(name, name) for name in names)
    cls._make = classmethod(lambda made, entries: made(*entries))
    cls._asdict = lambda self: dict(zip(self._fields, values(self), strict=True))
    cls.__iter__ = lambda self: iter(values(self))
    cls.__getitem__ = lambda self, index: values(self)[index]
    cls.__len__ = lambda self: len(names)
