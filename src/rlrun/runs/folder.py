"""The folder of a run: where its files are, how it is made, and who may write to it."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from rlrun.core.errors import UsageError, unknown_name
from rlrun.runs import files
from rlrun.runs.result import Result

RUN_FILES = ("config.yaml", "provenance.json", "metrics.jsonl", "result.json", "checkpoints")
SWEEP_FILE, SEARCH_FILE = "sweep.json", "search.json"


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @staticmethod
    def existing(path: Path) -> "RunFolder":
        folder = RunFolder(path)
        if not folder.config_file.is_file():
            if holds_sweep(path):
                raise UsageError(f"{path} holds a sweep. Name one of the runs inside it.")
            raise UsageError(f"{path} is not the folder of a run: it has no config.yaml.")
        files.check_format(folder.read_provenance().get("format_version", 0), path)
        return folder

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def provenance_file(self) -> Path:
        return self.path / "provenance.json"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def expert_file(self) -> Path:
        return self.path / "expert.safetensors"

    def checkpoint(self, which: str) -> Path:
        if which not in ("last", "best"):
            raise unknown_name("checkpoint", which, ("last", "best"))
        return self.path / "checkpoints" / f"{which}.safetensors"

    def fill(self, config_yaml: str, provenance: dict[str, Any]) -> None:
        """Write the first files. Once the config is there, the run can be resumed."""
        self.path.mkdir(exist_ok=True)
        files.write_text(self.config_file, config_yaml)
        files.write_json(self.provenance_file, provenance)
        self.write_result(Result(self.path))

    def read_provenance(self) -> dict[str, Any]:
        return dict(files.read_json(self.provenance_file)) if self.provenance_file.exists() else {}

    def read_result(self) -> Result:
        path = self.path / "result.json"
        stored = files.read_json(path) if path.exists() else {}
        known = {field.name for field in dataclasses.fields(Result)}
        return Result(self.path, **{name: stored[name] for name in stored.keys() & known})

    def write_result(self, result: Result) -> None:
        fields = {k: v for k, v in dataclasses.asdict(result).items() if k != "run_dir"}
        timings = {k: round(v, 3) for k, v in fields.items() if k.endswith("_s")}
        files.write_json(self.path / "result.json", fields | timings)


def holds_sweep(path: Path) -> bool:
    return (path / SWEEP_FILE).exists() or (path / SEARCH_FILE).exists()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lock a folder against other writers. The lock is released if this process dies."""
    lock = filelock.FileLock(path / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(f"{path} is in use: another process holds its lock.") from None
    except OSError as error:
        raise UsageError(f"Cannot write to {path}: {error.strerror}.") from None
    try:
        files.remove_drafts(path)
        files.remove_drafts(path / "checkpoints")
        yield
    finally:
        lock.release()


@contextmanager
def claimed(run_dir: str | None, name: str) -> Iterator[Path]:
    """A locked folder for a new run or sweep: the one given, or a new one under `runs/`."""
    try:
        path = _make_unique(name) if run_dir is None else Path(run_dir).expanduser()
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {error.filename}: {error.strerror}.") from None
    refuse_taken(path)  # Before the lock, whose file does not belong in a folder that is not ours.
    with locked(path):
        refuse_taken(path)
        yield path


def refuse_taken(path: Path) -> None:
    for name in (*RUN_FILES, SWEEP_FILE, SEARCH_FILE):
        if (path / name).exists():
            raise UsageError(
                f"{path} already holds a run ({name} is there), and is never overwritten. "
                "Choose another run_dir, or continue it with rlrun resume."
            )


def folder_name(text: str) -> str:
    """A single, visible folder name of a length that file systems take."""
    safe = re.sub(r"[^\w .=,+@-]+", "-", text).strip(" .-") or "run"
    return safe.encode()[:180].decode(errors="ignore")


def _make_unique(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        path = Path("runs", folder_name(name) + f"-{number}" * (number > 1))
        try:
            path.mkdir()
        except FileExistsError:
            continue
        return path
    raise AssertionError
