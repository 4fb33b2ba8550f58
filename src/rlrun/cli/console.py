"""The two output streams, and how errors and notices appear on them."""

import datetime
import io
import logging
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import typer
from rich.console import Console
from rich.text import Text

from rlrun.core.errors import Interrupted, RunError, UsageError, warn_once
from rlrun.core.text import printable
from rlrun.system import process


def text(value: object, style: str = "") -> Text:
    """Any value as text, with control characters escaped so that the terminal ignores them."""
    return Text(printable(str(value)), style)


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(min(max(seconds, 0), 1e12))))


def command(*arguments: object) -> str:
    return shlex.join([os.environ.get("RLRUN_COMMAND", "rlrun"), *map(argument, arguments)])


def argument(value: object) -> str:
    """A path that begins with a dash would be read as a flag."""
    return f"./{value}" if isinstance(value, Path) and str(value).startswith("-") else str(value)


class Streams:
    """Results go to `out`. Progress, notices and errors go to `err`."""

    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        self.out = Console(file=sys.stdout, highlight=False)
        self.err = Console(stderr=True, highlight=False)

    @property
    def fits_screen(self) -> bool:
        """Otherwise a program reads the output, and needs each row on one line, however long."""
        return self.out.is_terminal or "COLUMNS" in os.environ

    def say(self, value: object = "", style: str = "") -> None:
        self.out.print(text(value, style), soft_wrap=True)

    def tell(self, value: object, style: str = "") -> None:
        self.err.print(text(value, style), soft_wrap=True)

    def write(self, data: str) -> None:
        """For output that a program reads, which is UTF-8 whatever the locale."""
        typer.echo(data.encode(), self.out.file, nl=False)


class _Notices(logging.Handler):
    def __init__(self, streams: Streams) -> None:
        super().__init__()
        self.streams = streams

    def emit(self, record: logging.LogRecord) -> None:
        self.streams.tell(record.getMessage(), "yellow" if record.levelno > logging.INFO else "")


@contextmanager
def reporting(quiet: bool = False) -> Iterator[Streams]:
    """Around a command: turns each kind of error into its message and its exit status."""
    streams, logger = Streams(), logging.getLogger("rlrun")
    logger.handlers, logger.propagate = [_Notices(streams)], False
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    warn_once.cache_clear()
    try:
        # What a user's env prints goes to stderr, since stdout is for results.
        with redirect_stdout(sys.stderr), process.tuning_allowed():
            yield streams
    except UsageError as error:
        streams.tell(f"Error: {error}", "red")
        raise typer.Exit(2) from None
    except BrokenPipeError:
        raise
    except (RunError, OSError) as error:
        trace = error.trace if isinstance(error, RunError) else ""
        streams.tell(f"{trace}Failed: {error}", "red")
        raise typer.Exit(1) from None
    except KeyboardInterrupt as stop:
        raise typer.Exit(128 + stop.signal if isinstance(stop, Interrupted) else 130) from None
    finally:
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.NOTSET)
