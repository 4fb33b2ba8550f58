"""The rule of trust: what code a stored config may name, before any of it is imported or called."""

import dataclasses
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from rlrun.config import interpolation, secrets
from rlrun.core import nested
from rlrun.core.errors import UsageError
from rlrun.envs.python.factory import is_env_or_wrapper, is_registered
from rlrun.networks.cells import cell_class
from rlrun.runs import ownership
from rlrun.runs.folder import RunFolder
from rlrun.system.importing import PASSED_MODULE, add_to_import_path, import_module, import_object

OWN_MAKERS = ("rlrun.tasks.", "optax.")
"""The modules whose functions only make an env or an optimiser."""
LIBRARIES_OF_MAKERS = ("gymnasium", "pettingzoo", "rlrun", "optax")
WRITES_FILES = ("RecordVideo",)
RUN_FREELY = ("callbacks", "log.to")
"""The keys whose code is there to act outside the run."""


class Target(NamedTuple):
    """A name of code in a config."""

    key: str
    name: str
    arguments: Any

    @property
    def module(self) -> str:
        """Empty for a registered id, or for one of Gymnasium's wrappers or rlrun's optimisers."""
        separator = ":" if ":" in self.name or self.key.endswith(".id") else "."
        return self.name.rpartition(separator)[0] if separator in self.name else ""

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


def remember(config: Mapping[str, Any], working_dir: str | None = None) -> None:
    """Note that this user runs the config's code. By default that is in the current folder."""
    for target in _foreign(config):
        ownership.remember(target.name, target.arguments)
        ownership.remember(working_dir or os.getcwd(), target.package)
    for use in _uses_of_secrets(config):
        ownership.remember(*use)


def remember_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Note what the user's overrides have added to a stored config."""
    for target in _foreign(after):
        if target not in _foreign(before):
            ownership.remember(target.name, target.arguments)
            ownership.remember(os.getcwd(), target.package)
    for use in _uses_of_secrets(after):
        ownership.remember(*use)


def check(config: Mapping[str, Any], source: Path, folder: RunFolder | None, trust: bool) -> None:
    """Refuse a stored config that names code which its reader has not chosen.

    Args:
        config: As it was stored.
        source: The file that it is from.
        folder: Its run. The user's own modules are also looked for where that was started.
        trust: The user trusts it, now and from now on.
    """
    refuse_resolvers(config, source)
    working_dir = folder.working_dir if folder else None
    if trust:
        remember(config, working_dir)
    for text, *receivers in _uses_of_secrets(config):
        is_known = ownership.is_remembered(text, *receivers)
        if not (is_known or (folder and ownership.was_made_here(folder))):
            raise refusal(f"{source} holds {text!r}, which reads your environment variables")
    for target in _foreign(config):
        if folder and working_dir and _may_import_from(folder, target):
            add_to_import_path(working_dir, first=False)
        is_known = ownership.is_remembered(target.name, target.arguments)
        if not is_known and (reason := _why_not(target, folder)):
            raise refusal(f"{source} names {target.name} in {target.key}, which {reason}")


def refuse_resolvers(config: Mapping[str, Any], source: Path) -> None:
    if texts := interpolation.resolvers_in(secrets.unread(nested.nest(config))):
        raise UsageError(
            f"{source} holds {texts[0]!r}. A stored config may only refer to its own keys."
        )


def find_user_code(config: Mapping[str, Any], folder: RunFolder) -> None:
    """For a run that has been checked: also look where it was started, if that is the user's."""
    if folder.working_dir and any(_may_import_from(folder, each) for each in _foreign(config)):
        add_to_import_path(folder.working_dir, first=False)


def check_links(path: Path, is_own: bool, trust: bool) -> None:
    """Refuse a folder in which writing could land outside it."""
    home = path.resolve()
    for parent, folders, names in os.walk(path):
        # Any other file is replaced, and not written through.
        for link in (Path(parent, name) for name in [*folders, *{".lock"} & set(names)]):
            leads_to = Path(os.path.realpath(link))
            if trust and link.is_symlink():
                ownership.remember(leads_to)
            if not (is_own or leads_to.is_relative_to(home) or ownership.is_remembered(leads_to)):
                raise refusal(f"{link} is a link to {leads_to}, outside the folder")


def refusal(what: str) -> UsageError:
    return UsageError(
        f"{what}. If you trust whoever made it, add --trust, or in Python trust=True."
    )


def targets(config: Any, key: str = "") -> Iterator[Target]:
    """Every name in a config that rlrun may import, with what it would be called with."""
    if isinstance(config, list | tuple):
        for entry in config:
            is_name = isinstance(entry, str) and (key.endswith("wrappers") or key in RUN_FREELY)
            is_name = is_name or (key == "eval.opponents" and ":" in entry and "/" not in entry)
            yield from [Target(key, entry, {})] if is_name else targets(entry, key)
    elif isinstance(config, Mapping):
        is_env = key in ("env", "eval.env")
        for name, value in (config if key else nested.nest(config)).items():
            place = f"{key}.{name}".lstrip(".")
            if not isinstance(value, str):
                yield from () if is_env and name == "kwargs" else targets(value, place)
            elif is_env and name in ("id", "_target_"):
                yield Target(place, value, config.get("kwargs") or {})
            elif name == "_target_":
                is_part = key.count(".") == key.startswith("addon.") and "wrappers" not in key
                is_part = is_part and key not in RUN_FREELY
                yield Target(place, value, {} if is_part else dict(config))
            elif "optimizer" in str(name) or place in ("expert.policy", "model.memory"):
                yield Target(place, value, {})


def _foreign(config: Mapping[str, Any]) -> list[Target]:
    """The targets, less rlrun's own parts and the names that rlrun looks up by itself."""

    def is_plain(target: Target) -> bool:
        is_part = target.key.count(".") == 1 and target.key.endswith("_target_")
        looked_up = not target.module and target.name not in WRITES_FILES
        is_own = target.package == "rlrun" and is_part and target.key != "env._target_"
        if nested.is_under(target.key, RUN_FREELY):
            return False
        if target.module == PASSED_MODULE:  # Only the caller's own object can stand for it.
            return True
        return (looked_up or is_own) and "${" not in target.name

    return [target for target in targets(config) if not is_plain(target)]


def _uses_of_secrets(config: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    """Each one's interpolation, with the code that could be given it and its other arguments."""
    for path, text in secrets.find(nested.nest(config)):
        sections = ("env", "eval") if path[0] in ("env", "eval") else path[:1]
        yield text, *(each for each in targets(config) if nested.is_under(each.key, sections))


def _may_import_from(folder: RunFolder, target: Target) -> bool:
    known = ownership.is_remembered(folder.working_dir, target.package)
    return known or ownership.was_made_here(folder)


def _why_not(target: Target, folder: RunFolder | None) -> str | None:
    """None if the target is an env, a wrapper, a part or an optimiser from the user's own path."""
    acts_outside = nested.is_under(target.key, RUN_FREELY) or target.name.endswith(WRITES_FILES)
    if acts_outside or "${" in target.name:
        return "may act outside the run"
    if target.package in sys.stdlib_module_names or target.module.endswith(".__main__"):
        return "is no env, wrapper, part or optimiser"
    if folder and (reason := _why_not_from_there(target.package, folder)):
        return reason
    name = target.name.rpartition(":")[2]
    if target.key.endswith(".id") and import_module(target.module) and is_registered(name):
        return None
    thing = import_object(target.name)
    if isinstance(thing, type):
        is_called_as_it_is = "wrappers" in target.key or "optimizer" in target.key
        # A dataclass is checked against its protocol when it is built.
        fits = dataclasses.is_dataclass(thing) and not is_called_as_it_is
        fits = fits or (target.key == "model.memory" and bool(cell_class(thing)))
        return None if fits or is_env_or_wrapper(thing) else "is no env, wrapper or part"
    return None if _is_maker(thing) else "is a function that could do anything"


def _why_not_from_there(package: str, folder: RunFolder) -> str | None:
    found = PathFinder.find_spec(package, [os.getcwd(), *sys.path])
    places = [found.origin, *(found.submodule_search_locations or ())] if found else []
    is_inside = any(p and Path(p).resolve().is_relative_to(folder.path.resolve()) for p in places)
    if is_inside and not ownership.was_made_here(folder):
        return "came with the run"
    if not found and folder.working_dir and PathFinder.find_spec(package, [folder.working_dir]):
        return f"is not on your import path but in {folder.working_dir}, where the run was started"
    return None


def _is_maker(function: Any) -> bool:
    """One of rlrun's or Optax's, or a function in a module of the user's own that uses these."""
    name = str(getattr(function, "__module__", ""))
    if name.startswith(OWN_MAKERS):
        return not function.__name__.startswith("_")
    module = sys.modules.get(name)
    installed = tuple(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib"))
    file = getattr(module, "__file__", None)
    if (
        file is None
        or file.startswith(installed)
        or "-packages" in file
        or name.startswith("rlrun.")
    ):
        return False
    used = (
        value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
        for value in vars(module).values()
    )
    return any(each.partition(".")[0] in LIBRARIES_OF_MAKERS for each in used)
