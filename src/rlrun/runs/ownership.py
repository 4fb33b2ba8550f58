"""Telling this user's own runs from those that came from someone else.

Nothing inside a folder can prove that, since whoever made the folder wrote it all. So rlrun keeps
a list of what its user has run or trusted, in their own state folder.
"""

import contextlib
import datetime
import hashlib
import os
from pathlib import Path

import platformdirs

from rlrun.core.errors import UsageError
from rlrun.runs.folder import RunFolder

START_UP_S = 10


def remember(*what: object) -> None:
    with contextlib.suppress(OSError):  # Then it has to be trusted again.
        entry = _entry(what)
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.touch()


def is_remembered(*what: object) -> bool:
    return os.path.exists(_entry(what))


def was_made_here(folder: RunFolder) -> bool:
    """Whether the run's provenance is the very file that was written when it started.

    The system sets a file's change time when it is copied, unpacked or edited, and an archive
    cannot. This knows a run that is not on the list.
    """
    with contextlib.suppress(OSError, KeyError, TypeError, ValueError, UsageError):
        started = datetime.datetime.fromisoformat(folder.read_provenance()["started"]).timestamp()
        written, result = folder.provenance_file.lstat(), folder.result_file.lstat()
        return (
            written.st_uid == os.getuid()
            and 0 <= written.st_ctime - started + 1 < START_UP_S
            and written.st_ctime_ns <= result.st_ctime_ns
        )
    return False


def _entry(what: object) -> Path:
    name = hashlib.sha256(repr(what).encode(errors="backslashreplace")).hexdigest()
    return platformdirs.user_state_path("rlrun") / "trusted" / name
