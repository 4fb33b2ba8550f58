"""The `${...}` within a config's values."""

import datetime
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.core import limits, nested
from rlrun.core.errors import UsageError
from rlrun.core.escaping import escape, map_text

WHOLE_TEXT_KEYS = ("exp_name", "run_dir", "init.from", "expert.model_path", "expert.data_path")
"""Their value is taken as typed: `007` is no number here, and a comma makes no sweep."""

_ESCAPED = re.compile(r"\\\\|\\\$\{")
_REFERENCE = re.compile(r"\$\{\s*(\.*)([^${}:\s]*)")
_HARMLESS = re.compile(r"\$\{(?:[\w.]+|(?:share_of_steps|with_memory):[\w., ]+)\}")
_NOW = re.compile(r"(?<!\\)\$\{now:([^${}]*)\}")


def resolve(values: Mapping[str, Any], now: datetime.datetime | None = None) -> nested.Tree:
    """`now` is for `${now:%H-%M}`, which is the same in every job of a command."""
    time = now or datetime.datetime.now()
    values = map_text(lambda text: _NOW.sub(lambda m: time.strftime(m[1]), text), values)
    _check_expansion(values)
    try:
        config = OmegaConf.create(_with_text_kept(values))
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        reason = (
            "it needs a value" if "Missing mandatory" in str(error) else str(error).splitlines()[0]
        )
        raise UsageError(f"Cannot resolve {error.full_key}: {reason}.") from None


def resolvers_in(values: Any) -> list[str]:
    """The texts that call a resolver, such as `${oc.env:HOME}`, and so can read more than keys."""
    return [text for _, text in texts(values) if "${" in _HARMLESS.sub("", _live(text))]


def texts(node: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], str]]:
    """Each text within a config, with the keys and indices that lead to it."""
    if isinstance(node, str):
        yield path, node
    elif isinstance(node, Mapping | list):
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from texts(child, (*path, key))


def reads_environment(values: Mapping[str, Any], path: tuple[Any, ...], text: str) -> bool:
    """Whether the `text` at `path` reads an environment variable, or a key that does."""
    waiting, seen = [(path, text)], {path}
    while waiting:
        path, text = waiting.pop()
        if "oc.env" in text and resolvers_in(text):
            return True
        for reference in _references(tuple(map(str, path)), text):
            target, node = _find(values, reference)
            found = [each for each in texts(node, target) if each[0] not in seen]
            seen |= {place for place, _ in found}
            waiting += found if target else []
    return False


def _with_text_kept(values: Mapping[str, Any]) -> nested.Tree:
    """In a name or a path, `${WORD}` is text unless the config has that key."""

    def keep(match: re.Match[str]) -> str:
        return match[0] if match[1] in values else escape(match[0])

    names = {
        key: re.sub(r"(?<!\\)\$\{(\w+)\}", keep, value)
        for key, value in nested.flatten(values).items()
        if key in WHOLE_TEXT_KEYS and isinstance(value, str)
    }
    return nested.merge(values, nested.nest(names))


def _check_expansion(values: Mapping[str, Any]) -> None:
    """OmegaConf resolves a value anew at each use, so a few lines can take for ever."""
    sizes: dict[tuple[str, ...], float] = {}

    def size(path: tuple[str, ...], node: Any, depth: int) -> float:
        if path not in sizes:
            sizes[path] = 0  # OmegaConf names a cycle by itself.
            limits.check_size("The config", 0, depth)
            parts = [size((*path, key), child, depth + 1) for key, child in _children(node).items()]
            if isinstance(node, str):
                targets = (_find(values, each) for each in _references(path, node))
                parts = [len(node) / 100, *(size(*target, depth + 1) for target in targets)]
            sizes[path] = 1 + sum(parts)
            limits.check_size("The config", sizes[path], depth)
        return sizes[path]

    size((), values, 0)


def _references(path: tuple[str, ...], text: str) -> Iterator[tuple[str, ...]]:
    if "${" in text:
        limits.check_size(f"The interpolation in {'.'.join(path)}", 0, limits.bracket_depth(text))
    for dots, key in _REFERENCE.findall(_live(text)):
        yield (*path[: -len(dots)], *re.findall(r"[^.\[\]]+", key))


def _find(values: Any, path: tuple[str, ...]) -> tuple[tuple[str, ...], Any]:
    """The deepest node along a path."""
    for length, key in enumerate(path):
        children = values if isinstance(values, Mapping) and key in values else _children(values)
        if key not in children:
            return path[:length], values
        values = children[key]
    return path, values


def _children(node: Any) -> dict[str, Any]:
    if isinstance(node, Mapping):
        return {str(key): child for key, child in node.items()}
    return {str(n): child for n, child in enumerate(node)} if isinstance(node, list) else {}


def _live(text: str) -> str:
    return _ESCAPED.sub("", text)


def _share_of_steps(fraction: float, at_least: int = 1, *, _root_: DictConfig) -> int:
    try:
        return max(math.ceil(fraction * float(_root_.train.steps)), at_least)
    except (AttributeError, TypeError, ValueError, OverflowError):
        return at_least  # The check of train.steps itself says what is wrong.


def _with_memory(value: Any, without: Any, *, _root_: DictConfig) -> Any:
    memory = OmegaConf.select(_root_, "model.memory")
    return without if memory in (None, "none") else value


OmegaConf.register_new_resolver("share_of_steps", _share_of_steps, replace=True)
OmegaConf.register_new_resolver("with_memory", _with_memory, replace=True)
