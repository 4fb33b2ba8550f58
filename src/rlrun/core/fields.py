"""Annotations that give a hyperparameter its type and its valid range."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

MAX_STEPS = 10**12
"""The most env steps in a run, which is within what `Step` can count."""

MAX_PERIOD = 2**24
"""The longest period that `Step.crossings` takes."""

TRACED = "traced"
"""Marks an integer that is only ever used in float arithmetic, and so can be traced."""


class Built(NamedTuple):
    """Marks a field whose value in a config names code, such as an optimiser or a Flax cell.

    Attributes:
        build: From that value, its key and its section to what the field holds, or `UsageError`.
        allowed: The values that it takes, in words.
    """

    build: Callable[[Any, str, Mapping[str, Any]], Any]
    allowed: str


Fraction = Annotated[float, Meta(ge=0, le=1)]
"""A float from 0 to 1, such as a discount or a probability."""
Positive = Annotated[float, Meta(gt=0)]
"""A float above 0."""
NonNegative = Annotated[float, Meta(ge=0)]
"""A float of 0 or more."""
Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
"""An integer of 1 or more that fits an int32. It is static, so it can set a shape."""
SequenceLength = Annotated[int, Meta(ge=1, le=100_000)]
"""The steps of a sequence that a network with memory learns on."""
BurnIn = Annotated[int, Meta(ge=0, le=100_000)]
"""The steps before such a sequence, which only bring its carry up to date."""
Steps = Annotated[int, Meta(ge=0, le=MAX_STEPS)]
"""A number of env steps, which may be 0."""
PositiveSteps = Annotated[int, Meta(ge=1, le=MAX_STEPS)]
"""A number of env steps, at least 1."""
Period = Annotated[int, Meta(ge=1, le=MAX_PERIOD)]
"""The steps between two events, such as target network updates."""
Duration = Annotated[PositiveSteps, TRACED]
"""The env steps that a schedule lasts. It is traced, so changing it needs no recompilation."""
Precision = Literal["default", "high", "highest", "bfloat16", "tensorfloat32", "float32"]
"""The precision of matrix products, in the words of `jax.default_matmul_precision`."""


class Required(NamedTuple):
    """The default factory of a field that has no default."""

    owner: str
    field: str

    def __call__(self) -> Any:
        raise TypeError(f"{self.owner} is missing the required argument '{self.field}'")
