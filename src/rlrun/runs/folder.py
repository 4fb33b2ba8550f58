"""The folder of a run: where its files are, how it is made, and who may write to it."""

import dataclasses
import fcntl
import itertools
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import filelock
import msgspec

from rlrun.core.errors import UsageError, unknown_name, warn_once
from rlrun.runs import files, migrations
from rlrun.runs.result import Result

RUN_FILES = ("config.yaml", "provenance.json", "metrics.jsonl", "result.json", "checkpoints")
CHECKPOINTS = ("chosen", "last", "best")
SWEEP_FILE, SEARCH_FILE, TUNE_FILE = SWEEP_FILES = ("sweep.json", "search.json", "tune.json")


class _Provenance(msgspec.Struct):
    """The keys that rlrun reads back."""

    format_version: int = 0
    working_dir: str | None = None
    threads: Annotated[int, msgspec.Meta(ge=1, le=2**16)] | None = None
    overrides: dict[str, Any] | None = None
    versions: dict[str, str] = {}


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
    def result_file(self) -> Path:
        return self.path / "result.json"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def expert_file(self) -> Path:
        return self.path / "expert.safetensors"

    @property
    def dataset_file(self) -> Path:
        return self.path / "dataset.json"

    def checkpoint(self, which: str) -> Path:
        if which not in CHECKPOINTS:
            raise unknown_name("checkpoint", which, CHECKPOINTS)
        return self.path / "checkpoints" / f"{which}.safetensors"

    def fill(self, config_yaml: str, provenance: dict[str, Any]) -> None:
        """Write the first files. Once the config is there, the run can be resumed."""
        self.path.mkdir(exist_ok=True)
        files.write_text(self.config_file, config_yaml)
        files.write_json(self.provenance_file, provenance)
        self.write_result(Result(self.path))

    def read_provenance(self) -> dict[str, Any]:
        """Empty if it is missing or damaged, since a run opens without it."""
        try:
            content = files.read_json(self.provenance_file) if self.provenance_file.exists() else {}
            msgspec.convert(content, _Provenance)
        except (UsageError, msgspec.ValidationError) as error:
            warn_once(f"{self.provenance_file} is damaged, and is ignored. {error}")
            return {}
        return dict(content)

    @property
    def working_dir(self) -> str | None:
        """Where the run was started."""
        return self.read_provenance().get("working_dir")

    def sweep(self) -> Path | None:
        """The folder of the sweep that it is part of. A search's trials are sweeps within it."""
        nearest = list(self.path.resolve().parents)[:2]
        sweeps = list(itertools.takewhile(holds_sweep, nearest))
        return sweeps[-1] if sweeps else None

    def read_result(self) -> Result:
        """Raises `UsageError` if it is damaged."""
        stored = files.read_json(self.result_file) if self.result_file.exists() else {}
        try:
            fields = migrations.result(stored) | {"run_dir": self.path}
            return msgspec.convert(fields, Result, dec_hook=lambda _, value: value)
        except (AttributeError, msgspec.ValidationError) as error:
            raise UsageError(f"{self.result_file} is damaged: {error}") from None

    def result_or_failure(self) -> Result:
        """For a sweep, which goes on without a run that is missing or damaged."""
        if not self.config_file.exists():
            return Result(self.path, "failed", "Its folder is missing. Was it renamed or moved?")
        try:
            return self.read_result()
        except UsageError as error:
            return Result(self.path, "failed", str(error))

    def write_result(self, result: Result) -> None:
        fields = {k: v for k, v in dataclasses.asdict(result).items() if k != "run_dir"}
        timings = {k: round(v, 3) for k, v in fields.items() if k.endswith("_s")}
        files.write_json(self.result_file, fields | timings)


def checkpoint_at(path: Path, which: str) -> Path:
    """`path` is a run's folder, or already a checkpoint's file."""
    if path.is_file():
        return path
    folder = RunFolder.existing(path)
    if which == "chosen" and not folder.checkpoint(which).exists():
        # Until a run has chosen, it stands by its last weights. A lost file must not pass for that.
        which = "last" if folder.result_or_failure().chosen in (None, "last") else which
    return folder.checkpoint(which)


def trial_folder(home: Path, number: int) -> Path:
    return home / f"trial_{number:03}"


def holds_sweep(path: Path) -> bool:
    return any((path / name).exists() for name in SWEEP_FILES)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lock a folder against other writers. The lock is released if this process dies."""
    with ExitStack() as held:
        try:
            # The folder's own lock outlasts the deletion of a file, and the file's works over NFS.
            held.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
            _flock_if_supported(descriptor)
            held.enter_context(filelock.FileLock(path / ".lock", blocking=False))
        except (BlockingIOError, filelock.Timeout):
            raise UsageError(f"{path} is in use: another process holds its lock.") from None
        except OSError as error:
            raise UsageError(f"Cannot write to {path}: {error.strerror}.") from None
        files.remove_drafts(path)
        files.remove_drafts(path / "checkpoints")
        yield


def _flock_if_supported(descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return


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
    for name in (*RUN_FILES, *SWEEP_FILES):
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
        path = Path("runs", folder_name(name) + (f"-{number}" if number > 1 else ""))
        try:
            path.mkdir()
        except FileExistsError:
            continue
        return path
    raise AssertionError
