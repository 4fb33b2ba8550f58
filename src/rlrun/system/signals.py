"""Signals as a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

from rlrun.core.errors import Interrupted


class StopRequest:
    """Within its `with` block, a signal is only recorded. A second Ctrl-C stops at once."""

    def __init__(self, signals: Sequence[int] = (signal.SIGINT, signal.SIGTERM)) -> None:
        self.signals = signals
        self.received: int | None = None
        self.all: set[int] = set()
        self.deferring = True
        self.previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # No other may handle signals.
            self.previous = {number: signal.signal(number, self._handle) for number in self.signals}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def check(self) -> None:
        if self.received:
            raise Interrupted(self.received)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Within this block, a signal raises `Interrupted` wherever the code is."""
        self.deferring = False
        try:
            yield
        finally:
            self.deferring = True

    def _handle(self, number: int, _: FrameType | None) -> None:
        if not self.deferring:
            raise Interrupted(number)
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
        self.all.add(number)
