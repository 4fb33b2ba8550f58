"""The config groups and their options, read from the files alone, so that listing them is quick."""

from collections.abc import Sequence
from pathlib import Path

from rlrun.core.errors import UsageError, unknown_name

PARTS = ("model", "policy", "buffer", "learner", "addon")
"""The groups that each configure one class."""

PROVIDED = ("spaces", "model", "learner", "rollout", "env_count", "expert", "goal_env")
"""Fields that a part gets from the run, and not from its section."""

GROUPS = ("env", "algo", *PARTS, "preset")
ALIASES = {("algo", "ppo"): "onppo"}

_PACKAGE = Path(__file__).parents[1]
# A wheel has the folder inside the package, and a clone has it at its top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def search_path(config_dirs: Sequence[Path]) -> list[Path]:
    """The user's folders come first, so that a file there replaces a packaged one."""
    for folder in config_dirs:
        if not folder.is_dir():
            raise UsageError(f"--config-dir {folder} is not a folder.")
    return [*(folder.resolve() for folder in config_dirs), CONF]


def options(group: str, config_dirs: Sequence[Path] = ()) -> dict[str, Path]:
    folders = reversed(search_path(config_dirs))
    return dict(
        sorted({file.stem: file for f in folders for file in (f / group).glob("*.yaml")}.items())
    )


def listing(group: str | None, config_dirs: Sequence[Path]) -> dict[str, dict[str, str]]:
    """What each option of one group, or of all, is."""
    if group not in (None, *GROUPS):
        raise unknown_name("group", str(group), GROUPS)
    return {
        name: {option: _summary(file) for option, file in options(name, config_dirs).items()}
        for name in ([group] if group else GROUPS)
    }


def _summary(file: Path) -> str:
    """The first comment of an option's file."""
    lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    comments = (
        line[1:].strip() for line in lines if line.startswith("#") and "@package" not in line
    )
    return next(comments, "")
