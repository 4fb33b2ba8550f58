"""`rlrun runs`: the few facts of each run that a listing needs, read as quickly as possible."""

import contextlib
import dataclasses
import datetime
import functools
import logging
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from rlrun.config.catalog import ALIASES
from rlrun.core import limits, nested
from rlrun.core.errors import UsageError, unknown_name
from rlrun.runs.finding import find_runs
from rlrun.runs.folder import RunFolder

log = logging.getLogger(__name__)

UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
ABSENT = object()


@dataclasses.dataclass(frozen=True)
class ListedRun:
    run_dir: Path
    started: datetime.datetime
    env: str
    algo: str
    overrides: dict[str, Any]
    tags: list[str]
    status: str
    steps: int
    eval_return: float | None
    best_eval_return: float | None


class StoredConfig:
    """Parses a top-level section only when it is asked for. Whole files would take seconds."""

    def __init__(self, path: Path) -> None:
        text = limits.read_bytes(path, limits.MAX_CONFIG_BYTES).decode("utf-8-sig")
        self.sections = {part.partition(":")[0]: part for part in re.split(r"\n(?=\w+:)", text)}

    def get(self, key: str) -> Any:
        value = _parse(self.sections.get(key.partition(".")[0], "{}"))
        for part in key.split("."):
            value = value.get(part, ABSENT) if isinstance(value, dict) else ABSENT
        return value

    def keys(self) -> list[str]:
        return [
            key for text in self.sections.values() for key in nested.flatten(_parse(text) or {})
        ]


def list_runs(tops: Iterable[Path], since: str | None, where: Sequence[str]) -> list[ListedRun]:
    """The runs that pass the filters. A damaged one is left out with a warning."""
    earliest, conditions = since and _moment(since), [_condition(text) for text in where]
    runs, unseen, config = [], {key for key, _ in conditions}, None
    for path in dict.fromkeys(path for top in tops for path in find_runs(top)):
        try:
            run = _read(folder := RunFolder(path), stored := StoredConfig(folder.config_file))
            found = {key: _values(run, stored, key) for key, _ in conditions}
        except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
            log.warning(f"{path} is left out. {error}")
            continue
        unseen, config = unseen - {key for key, values in found.items() if values}, stored
        fits = all(any(_equal(x, wanted) for x in found[key]) for key, wanted in conditions)
        if fits and not (earliest and run.started < earliest):
            runs.append(run)
    if config and unseen:
        raise unknown_name("key in --where", min(unseen), ["status", *config.keys()])
    return runs


@functools.lru_cache(maxsize=1024)  # Most sections are the same in many runs.
def _parse(text: str) -> Any:
    limits.check_yaml("Its config", text.encode())
    return yaml.load(text, yaml.CSafeLoader)


def _read(folder: RunFolder, config: StoredConfig) -> ListedRun:
    provenance, result = folder.read_provenance(), folder.read_result()
    if "started" in provenance:
        started = datetime.datetime.fromisoformat(provenance["started"])
    else:
        started = datetime.datetime.fromtimestamp(folder.config_file.stat().st_mtime)
    name, algo, tags = map(config.get, ("env.name", "algo", "tags"))
    if ABSENT in (name, algo):
        raise UsageError(f"{folder.config_file} is not a run's config.")
    named = (config.get(key) for key in ("env.id", "env._target_"))
    is_generic = name in ("gym", "atari", "gymnax", "minatar", "playground", "xland")
    return ListedRun(
        run_dir=folder.path,
        started=started.astimezone(),
        env=str(next(filter(None, named), name) if is_generic else name),
        algo=str(algo),
        overrides=provenance.get("overrides") or {},
        tags=[] if tags is ABSENT else list(map(str, tags)),
        status=result.status,
        steps=result.steps,
        eval_return=result.eval_return,
        best_eval_return=result.best_eval_return,
    )


def _values(run: ListedRun, config: StoredConfig, key: str) -> list[Any]:
    """All that a condition on `key` may match. Empty if the run has no such key."""
    if key in ("status", "tags", "tag"):
        return [run.status] if key == "status" else [run.tags, *run.tags]
    value = config.get(key)
    if key == "env":
        return [run.env, value["name"], value.get("id")]
    if isinstance(value, dict) and "name" in value:
        value = value["name"]
    return [] if value is ABSENT else [value]


def _condition(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise UsageError(f"--where takes KEY=VALUE, such as algo=dqn, not '{text}'.")
    return key, ALIASES.get((key, value), value)


def _equal(value: Any, typed: str) -> bool:
    """The stored value's type says how to read what was typed, so `007` is no 7 in a tag."""
    if isinstance(value, str):
        return typed in (value, f"'{value}'", f'"{value}"')
    with contextlib.suppress(ArithmeticError):  # YAML reads 3e-4 as text.
        return Decimal(repr(value)) == Decimal(typed)
    with contextlib.suppress(yaml.YAMLError):
        if value == _parse(typed):
            return True
        words = yaml.load(typed, yaml.CBaseLoader)
        if isinstance(value, list) and isinstance(words, list) and len(value) == len(words):
            return all(map(_equal, value, map(str, words)))
    return str(value) == typed


def _moment(text: str) -> datetime.datetime:
    try:
        if span := re.fullmatch(r"([\d.]+) ?([mhdw])", text):
            ago = datetime.timedelta(**{UNITS[span[2]]: float(span[1])})
            return datetime.datetime.now().astimezone() - ago
        return datetime.datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise UsageError(
            f"--since takes a span such as 30m, 12h, 7d or 2w, or a date such as 2030-01-31, "
            f"not '{text}'."
        ) from None
