"""The three ways in which a command can end early."""

import difflib
import functools
import logging
import signal
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class UsageError(ValueError):
    """A mistake in the command, the config, a stored file or an env's declaration."""


class NotExportable(UsageError):
    """An agent's network does something that has no counterpart in ONNX."""


class RunError(RuntimeError):
    """A run failed after it had started, as when its env raised or its loss became NaN.

    Attributes:
        trace: The traceback if the user's own code raised, and otherwise empty.
    """

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace


class Interrupted(KeyboardInterrupt):
    """A signal, such as Ctrl-C, stopped training. The run was saved first and can be resumed.

    Attributes:
        signal: The signal that was received.
    """

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal = signal.Signals(signal_number)


def unknown_name(kind: str, name: str, valid: Iterable[str], nearest: str = "") -> UsageError:
    """An error that offers the nearest valid name, or all of them if none is near."""
    valid = sorted(valid)
    by_lower_case = {option.lower(): option for option in valid}
    near = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest := nearest or (by_lower_case[near[0]] if near else ""):
        return UsageError(f"Unknown {kind} '{name}'. Did you mean '{nearest}'?")
    shown = ", ".join(valid[:40]) + (", ..." if len(valid) > 40 else "")
    return UsageError(f"Unknown {kind} '{name}'. Valid: {shown or 'none'}.")


def refuse_unknown(kind: str, given: Iterable[Any], valid: Iterable[Any], prefix: str = "") -> None:
    names = [f"{prefix}{name}" for name in valid]
    if unknown := [f"{prefix}{name}" for name in given if f"{prefix}{name}" not in names]:
        raise unknown_name(kind, unknown[0], names)


@functools.lru_cache(maxsize=64)
def warn_once(message: str) -> None:
    """Once in a command, each of which begins with `warn_once.cache_clear()`."""
    logging.getLogger("rlrun").warning(message)


@contextmanager
def user_code(doing: str) -> Iterator[None]:
    """Turn what a user's code raises into a `RunError` that keeps their traceback."""
    try:
        yield
    except (UsageError, RunError):
        raise
    except (Exception, SystemExit) as error:
        raise blame(doing, error) from error


def blame(doing: str, error: BaseException) -> RunError:
    """The error to raise for an exception from a user's code."""
    # The text, unlike the exception, can be sent from a worker.
    trace = "".join(traceback.format_exception(error))
    frames = traceback.extract_tb(error.__traceback__)
    cause = str(error) or (f"at `{frames[-1].line}`" if frames else "")  # As for a bare assert.
    return RunError(f"{doing} raised {type(error).__name__}: {cause}", trace)
