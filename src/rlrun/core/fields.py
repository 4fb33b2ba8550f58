"""Annotations that give a hyperparameter its type and its valid range."""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta

MAX_STEPS = 10**12
"""What `Step` can count."""

MAX_PERIOD = 2**24
"""The longest period that `Step.crossings` takes."""

TRACED = "traced"
"""Marks an integer that is only ever used in float arithmetic, and so can be traced."""

OPTIMIZER = "optimizer"
"""Marks a field whose value in the config is built into an Optax optimiser."""

Fraction = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Steps = Annotated[int, Meta(ge=0, le=MAX_STEPS)]
PositiveSteps = Annotated[int, Meta(ge=1, le=MAX_STEPS)]
Period = Annotated[int, Meta(ge=1, le=MAX_PERIOD)]
Duration = Annotated[PositiveSteps, TRACED]


class Required(NamedTuple):
    """The default factory of a field that has no default."""

    owner: str
    field: str

    def __call__(self) -> Any:
        raise TypeError(f"{self.owner} is missing the required argument '{self.field}'")
