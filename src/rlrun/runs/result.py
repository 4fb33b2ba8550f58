"""How a run stands."""

import dataclasses
from pathlib import Path
from typing import Literal

Status = Literal["running", "finished", "interrupted", "failed"]


@dataclasses.dataclass
class Result:
    """The fields of `result.json`, and the folder that it is in."""

    run_dir: Path
    status: Status = "running"
    error: str | None = None
    steps: int = 0
    updates: int = 0
    eval_return: float | None = None
    best_eval_return: float | None = None
    compile_s: float = 0.0
    train_s: float = 0.0
    wall_s: float = 0.0
    device: str | None = None
