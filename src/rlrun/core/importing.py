"""Finding code by name: a user's class, or a package that comes with an extra."""

import importlib
import importlib.metadata
import importlib.util
import json
import os
import shlex
import sys
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlparse

from rlrun.core.errors import UsageError, unknown_name, user_code

EXTRAS = {
    "atari": ("ale_py", "cv2"),
    "box2d": ("Box2D",),
    "data": ("minari", "h5py", "PIL"),
    "envpool": ("envpool",),
    "gymnax": ("gymnax",),
    "joblib": ("hydra_plugins.hydra_joblib_launcher",),
    "mujoco": ("mujoco",),
    "optuna": ("optuna",),
    "ray": ("hydra_plugins.hydra_ray_launcher",),
    "slurm": ("hydra_plugins.hydra_submitit_launcher",),
    "video": ("imageio", "imageio_ffmpeg", "pygame"),
}
"""The modules that show that each extra is installed."""


def require_extra(extra: str, feature: str) -> None:
    if extra not in EXTRAS:
        raise unknown_name("extra", extra, EXTRAS)
    if not all(importlib.util.find_spec(module) for module in EXTRAS[extra]):
        raise UsageError(f"{feature} needs the '{extra}' extra: {install_command(extra)}")


def install_command(extra: str) -> str:
    """The command that adds an extra to this installation, from wherever that came."""
    origin = json.loads(
        importlib.metadata.distribution("rlrun").read_text("direct_url.json") or "{}"
    )
    url = "git+" * ("vcs_info" in origin) + origin.get("url", "")
    if origin.get("dir_info", {}).get("editable"):
        wanted = ["-e", f"{unquote(urlparse(url).path)}[{extra}]"]
    else:
        wanted = [f"rlrun[{extra}]" + f" @ {url}" * bool(url)]
    return shlex.join([sys.executable, "-m", "pip", "install", *wanted])


def import_module(name: str) -> ModuleType:
    """Import a module, which may lie in the current folder."""
    if not name.startswith("rlrun.") and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    with user_code(f"Importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    hint = " Leave out the '.py'." if name.endswith(".py") else ""
    raise UsageError(f"There is no module '{name}' in the current folder or installed.{hint}")


def import_object(path: str) -> Any:
    """Resolve `module:Name` or `module.Name`."""
    module_name, _, name = path.rpartition(":" if ":" in path else ".")
    if not module_name:
        raise UsageError(f"'{path}' does not name a class. Write it as module:ClassName.")
    module = import_module(module_name)
    if not hasattr(module, name):
        public = [other for other in dir(module) if other[0].isupper()]
        raise unknown_name(f"class in {module_name}", name, public)
    return getattr(module, name)
