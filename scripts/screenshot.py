"""Runs the README's first command in a terminal, and writes what it shows to docs/run.svg."""

import io
import os
import pty
import re
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

COMMAND = "rlrun train env=cartpole algo=dqn seed=0"
COLUMNS = 80
LINE_ERASED = "\x1b[2K"

picture, shown = Path(__file__).resolve().parents[1] / "docs" / "run.svg", io.BytesIO()
os.environ |= {"TERM": "xterm-256color", "COLUMNS": str(COLUMNS)}


def copy(terminal: int) -> bytes:
    shown.write(data := os.read(terminal, 4096))
    return data


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    line = [sys.executable, "-m", *COMMAND.split()]
    pty.spawn(line, copy)

# The live table erases and redraws itself. Keep the heading above it, and its last state.
output = shown.getvalue().decode().replace("\r\n", "\n")
screen = output.splitlines(keepends=True)[0] + output.rpartition(LINE_ERASED)[2]
console = Console(record=True, width=COLUMNS, file=io.StringIO())
console.print(f"$ {COMMAND}", style="bold", highlight=False)
console.print(Text.from_ansi(re.sub(r"\x1b\[\?25[hl]", "", screen).rstrip()))
# Without the web font, which a README's picture may not load.
svg = re.sub(r"@font-face \{.*?\}", "", console.export_svg(title=""), flags=re.DOTALL)
picture.write_text(svg, "utf-8")
