"""Overrides: texts in Hydra's grammar from the shell, or values from Python."""

import dataclasses
import itertools
import json
import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import (
    Quote,
    QuotedString,
    Transformer,
    ValueType,
)
from hydra.errors import HydraException

from rlrun.config import catalog, text_keys
from rlrun.config.interpolation import WHOLE_TEXT_KEYS
from rlrun.core import limits, nested
from rlrun.core.errors import UsageError

MAX_JOBS = 100_000

AUTO, AUTO_KEYS = "auto", ("algo", "learner.gamma")
"""These keys may be left to the env, and are settled before a config is composed."""

Given = Sequence[str] | Mapping[str, Any]
"""`key=value` texts, or a dict of values."""

Job = dict[str, Any]
"""One value for each overridden key."""


@dataclasses.dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool
    integer: bool


@dataclasses.dataclass(frozen=True)
class Override:
    key: str
    values: tuple[Any, ...]
    is_sweep: bool = False
    interval: Interval | None = None


def parse(given: Given, config_dirs: Sequence[Path] = ()) -> list[Override]:
    """Of two overrides of one key, the later wins."""
    if isinstance(given, Mapping):
        limits.check_tree("The dict of overrides", given)
        parsed = [_of_value(*item) for item in nested.flatten_config(given).items()]
    else:
        parsed = [_parse_one(text, config_dirs) for text in given]
    return list({override.key: override for override in parsed}.values())


def single_job(overrides: Sequence[Override]) -> Job:
    for override in overrides:
        if override.is_sweep:
            raise several_values(override, "Give one, as this is no sweep.")
    return {override.key: override.values[0] for override in overrides}


def several_values(override: Override, advice: str) -> UsageError:
    message = f"{override.key} has several values. {advice}"
    if override.values and override.key not in ("seed", "env", "algo", "preset"):
        as_list = shlex.quote(as_text(override.key, override.values[:10]))
        message += f" If it takes a list, write {as_list}."
    return UsageError(message)


def jobs(overrides: Sequence[Override]) -> Iterator[Job]:
    """Every combination. The last key varies fastest."""
    if (count := math.prod(len(override.values) for override in overrides)) > MAX_JOBS:
        raise UsageError(f"This sweep has {count:,} jobs. The limit is {MAX_JOBS:,}.")
    for values in itertools.product(*(override.values for override in overrides)):
        yield {override.key: value for override, value in zip(overrides, values, strict=True)}


def as_text(key: str, value: Any) -> str:
    """The override that gives `key` this value."""
    return f"{key}={value if key in WHOLE_TEXT_KEYS and value is not None else _literal(value)}"


def _of_value(key: str, value: Any) -> Override:
    key = key.lstrip("+")
    return Override(
        key, (str(value) if key in WHOLE_TEXT_KEYS and value is not None else plain(value),)
    )


def _literal(value: Any) -> str:
    value = plain(value)
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_literal(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float):
        return repr(value)
    text: str = value
    is_word = re.fullmatch(r"[A-Za-z_][\w./:-]*", text, re.ASCII)
    if is_word and text.lower() not in ("true", "false", "null", "inf", "nan"):
        return text
    return QuotedString(text, Quote.single).with_quotes()


def _parse_one(text: str, config_dirs: Sequence[Path]) -> Override:
    key, equals, value = text.lstrip("+").partition("=")
    if key.startswith("~"):
        raise UsageError(f"Keys cannot be deleted, as in '{text}'. Set the key to null.")
    if not equals or not re.fullmatch(r"[\w./-]+", key):
        raise UsageError(
            f"'{text}' is not an override. Write key=value with no spaces, or put it in quotes."
        )
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if key in WHOLE_TEXT_KEYS and value != "null":
        return Override(key, (value[1:-1] if is_quoted else value,))
    if not value.isascii() and not re.search(r"""[][{}()'"]""", value):
        words = tuple(value.split(","))  # Hydra's grammar takes only ASCII outside quotes.
        return Override(key, words, is_sweep=len(words) > 1)
    limits.check_size(f"The value of {key}", 0, key.count(".") + limits.bracket_depth(value))
    if value != "null" and text_keys.holds_text(key, config_dirs):
        value = text_keys.with_words_quoted(value)
    try:
        parsed = OverridesParser.create().parse_overrides([f"key={value}"])[0]
    except HydraException as error:
        reason = str(error).partition("\nSee https")[0].splitlines()[-1]
        raise UsageError(
            f"Cannot read '{text}': {reason}. Put a value with spaces in quotes for the shell."
        ) from None
    sweep: Any = parsed.value()
    if parsed.is_interval_sweep():
        is_log = "log" in sweep.tags
        if not sweep.start < sweep.end or (is_log and sweep.start <= 0):
            raise UsageError(f"'{text}' must run from low to high, and above 0 on a log scale.")
        return Override(
            key, (), True, Interval(sweep.start, sweep.end, is_log, isinstance(sweep.start, int))
        )
    if not parsed.is_sweep_override():
        return Override(key, (sweep,))
    if parsed.is_range_sweep() and not (
        sweep.step and (sweep.stop - sweep.start) / sweep.step <= MAX_JOBS
    ):
        raise UsageError(f"'{text}' has more values than the limit of {MAX_JOBS:,} jobs.")
    if parsed.value_type is ValueType.GLOB_CHOICE_SWEEP:
        values = tuple(sweep.filter(list(catalog.options(key, config_dirs))))
    else:
        values = tuple(map(plain, parsed.sweep_iterator(Transformer.identity)))
    if not values:
        raise UsageError(f"'{text}' has no values.")
    return Override(key, values, is_sweep=True)


def plain(value: Any) -> Any:
    """As the built-in types that a config can hold."""
    if hasattr(value, "tolist"):  # From NumPy.
        value = value.tolist()
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, str | Path):
        return str(value)
    if isinstance(value, Mapping):
        return {plain(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, Sequence):
        return [plain(entry) for entry in value]
    if value is None or isinstance(value, int | float):
        return value
    raise UsageError(f"A config holds numbers, text, lists and dicts, but not {value!r}.")
