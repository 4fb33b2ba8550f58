"""Keeping what a user's code does to the process away from rlrun, but not from that code."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

JAX_SETTINGS = ("jax_enable_x64", "jax_numpy_rank_promotion", "jax_numpy_dtype_promotion")
"""Those that an env may want, and under which rlrun's programs fail."""

_at_start: dict[str, Any] = {}
_at_import: dict[str, dict[str, Any]] = {}


class Isolation:
    """Within each of its `with` blocks, the folder and JAX's settings are as the last left them.

    Between the blocks they are rlrun's. The first block starts with what `modules` changed when
    they were imported. A block within another does nothing.
    """

    def __init__(self, modules: Iterable[str] = ()) -> None:
        self.changes, self.depth = dict(_at_start), 0
        for module in modules:
            self.changes |= _at_import.get(module.partition(".")[0], {})

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth == 1:
            self.ours = _read()
            _apply(self.changes)

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if self.depth:
            return
        theirs = _read()
        self.changes = {key: theirs[key] for key, ours in self.ours.items() if theirs[key] != ours}
        _apply({key: self.ours[key] for key in self.changes})


def leave_to_envs(setting: str, ours: Any) -> None:
    """Give one of JAX's settings rlrun's value. Envs keep the one that the process started with."""
    if (theirs := _read()[setting]) != ours:
        _at_start[setting] = theirs
        _apply({setting: ours})


@contextlib.contextmanager
def importing(module: str) -> Iterator[None]:
    isolation = Isolation([module])
    with isolation:
        yield
    _at_import[module.partition(".")[0]] = isolation.changes


@contextlib.contextmanager
def keeping_signal_handlers() -> Iterator[None]:
    """A simulator that installs its own would end the process before the run is saved."""
    is_main = threading.current_thread() is threading.main_thread()
    ours = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in ours.items():
            if is_main and handler is not None:
                signal.signal(number, handler)


def _read() -> dict[str, Any]:
    jax = sys.modules.get("jax")  # An env's worker may never import it.
    state = {name: getattr(jax.config, name) for name in JAX_SETTINGS} if jax else {}
    try:
        state["folder"] = os.getcwd()
    except FileNotFoundError:  # The env has deleted the folder that it moved to.
        state["folder"] = os.sep
    return state


def _apply(changes: dict[str, Any]) -> None:
    for name, value in changes.items():
        if name == "folder":
            os.chdir(value)
        else:
            sys.modules["jax"].config.update(name, value)
