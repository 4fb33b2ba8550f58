"""Composing one option of each config group, with Hydra."""

import contextlib
import copy
import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import hydra
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rlrun.config import addons, catalog
from rlrun.config.user_files import UserFiles
from rlrun.core import nested
from rlrun.core.errors import UsageError, unknown_name
from rlrun.system import cache

MAX_CACHED_FOLDERS = 200

HINDSIGHT = "her"
"""The one buffer that stands in a name, as an add-on does."""

Option = str | tuple[str, ...]
"""One option of a group. Only `addon` takes several."""

Selection = Mapping[str, Option]


class Composed(NamedTuple):
    values: nested.Tree
    choices: dict[str, Option]
    hydra: nested.Tree
    """What the files change under `hydra`, by the keys that a command line would give."""


def loader(config_dirs: Sequence[Path] = ()) -> ConfigLoaderImpl:
    """Not `hydra.compose`, whose global state belongs to any Hydra program that calls rlrun."""
    path = create_config_search_path(str(catalog.CONF))
    SourcesRegistry.instance().register(UserFiles)
    for folder in reversed(catalog.search_path(config_dirs)[:-1]):
        path.prepend("user", f"{UserFiles.scheme()}://{folder}")
    return ConfigLoaderImpl(path)


def load(source: ConfigLoaderImpl, name: str | None, overrides: list[str]) -> DictConfig:
    try:
        return source.load_configuration(name, overrides, RunMode.RUN)
    except (HydraException, yaml.YAMLError, ValueError, OSError) as error:
        reason = str(error or "") or str(error.__cause__)
        raise UsageError(reason.partition("Config search path")[0].strip()) from None


def compose_groups(selection: Selection, config_dirs: Sequence[Path]) -> Composed:
    """The defaults of the selected options. Without a selected preset, the matching one applies."""
    selection = dict(selection)
    for group, option in selection.items():
        for name in addons.names_of(option):
            if name not in (valid := catalog.options(group, config_dirs)):
                raise unknown_name(group, name, valid)
    if "preset" in selection:
        return _compose(
            {**_implied_by(str(selection["preset"]), config_dirs), **selection}, config_dirs
        )
    guess = _matching_preset({"env": "cartpole", "algo": "dqn", **selection}, config_dirs)
    composed = _compose(selection | {"preset": guess}, config_dirs)
    # A recipe or a user's own group may have changed what the preset should be.
    return _compose(
        selection | {"preset": _matching_preset(composed.choices, config_dirs)}, config_dirs
    )


def stem(choices: Selection) -> str:
    """`<env>_<add-ons>_<algo>`, the name of a preset and the start of a run's name."""
    hindsight = [HINDSIGHT] if choices.get("buffer") == HINDSIGHT else []
    extras = (*hindsight, *addons.names_of(choices.get("addon", "none")))
    names = (choices["env"], *extras, choices["algo"])
    return "_".join(str(name) for name in names if name != "none")


def _matching_preset(choices: Selection, config_dirs: Sequence[Path]) -> str:
    return stem(choices) if stem(choices) in catalog.options("preset", config_dirs) else "none"


def _implied_by(preset: str, config_dirs: Sequence[Path]) -> dict[str, str]:
    """The options in a preset's name, so that naming the preset alone is enough."""
    names = preset.split("_")
    groups = (
        ("env", "buffer" if HINDSIGHT in names else "addon", "algo")
        if len(names) == 3
        else ("env", "algo")
    )
    implied = dict(zip(groups, names, strict=False))
    fits = len(names) == len(groups) and all(
        implied[g] in catalog.options(g, config_dirs) for g in groups
    )
    return implied if fits else {}


def _compose(selection: Selection, config_dirs: Sequence[Path]) -> Composed:
    for_hydra = {group: name for group, name in selection.items() if isinstance(name, str)}
    if isinstance(selection.get("addon"), tuple):
        # The preset's values for `addon.KEY` belong to the add-on in its name.
        for_hydra = _implied_by(str(selection["preset"]), config_dirs) | for_hydra
    composed = _with_hydra(for_hydra, config_dirs)
    tuned, names = composed.values["addon"], selection.get("addon", composed.choices["addon"])
    if isinstance(names, str):
        sections = addons.with_single_lifted(tuned, names)
    else:
        # Hydra would merge the keys of a list of options, so each add-on is composed by itself.
        sections = {
            name: nested.merge(
                _with_hydra({"addon": name, "preset": "none"}, config_dirs).values["addon"],
                tuned if name == composed.choices["addon"] else tuned.get(name, {}),
            )
            for name in names
        }
    values, choices = composed.values | {"addon": sections}, composed.choices | {"addon": names}
    return Composed(values, choices, composed.hydra)


def _with_hydra(selection: Mapping[str, str], config_dirs: Sequence[Path]) -> Composed:
    """Hydra takes a tenth of a short command, so its result is kept until a file changes."""
    chosen, folders = tuple(selection.items()), tuple(catalog.search_path(config_dirs))
    stamps = tuple(_stamp(folder) for folder in folders)
    if None in stamps:
        return _compose_anew(chosen, config_dirs)
    return copy.deepcopy(_compose_once(chosen, folders[:-1], stamps))


def _stamp(folder: Path) -> str | None:
    """A hash of its config files. None if there are too many, or if they depend on more."""
    digest = hashlib.sha256()
    for count, (parent, children, names) in enumerate(os.walk(folder, followlinks=True)):
        children[:] = sorted(child for child in children if not child.startswith("."))
        for file in sorted(Path(parent, name) for name in names if name.endswith(".yaml")):
            with contextlib.suppress(OSError):
                content = file.read_bytes()
                if b"oc.env" in content or b"searchpath" in content:
                    return None
                digest.update(repr((str(file), content)).encode())
        if count > MAX_CACHED_FOLDERS:
            return None
    return digest.hexdigest()


@functools.cache
def _compose_once(
    selection: tuple[tuple[str, str], ...], config_dirs: tuple[Path, ...], stamps: Any
) -> Composed:
    key = cache.key_of((selection, stamps, hydra.__version__))
    return cache.remembered(key, lambda: _compose_anew(selection, config_dirs))


def _compose_anew(selection: tuple[tuple[str, str], ...], config_dirs: Sequence[Path]) -> Composed:
    overrides = [
        f"{'' if group in catalog.GROUPS else '+'}{group}='{name}'" for group, name in selection
    ]
    source = loader(config_dirs)
    composed = load(source, "rlrun", overrides)
    picked = composed.hydra.runtime.choices
    choices: dict[str, Option] = {g: str(picked[g]) for g in catalog.GROUPS if g in picked}
    if "addon" not in choices:  # A recipe has selected a list, for which Hydra notes no choice.
        entries = source.compute_defaults_list("rlrun", overrides, RunMode.RUN).defaults
        paths = [str(entry.config_path) for entry in entries if entry.parent == "rlrun"]
        names = [path.removeprefix("addon/") for path in paths if path.startswith("addon/")]
        choices["addon"] = addons.selected(names)
    values: Any = OmegaConf.to_container(composed)
    found = values.pop("hydra")
    hydra_settings = _changes_to_hydra(found, source) if config_dirs else {}
    for group in dict.fromkeys(["algo", "preset", *dict(selection)]):
        if group not in ("env", *catalog.PARTS):
            # Where the keys of a file without the `@package _global_` header have landed.
            values = nested.merge(values, values.pop(group, {}))
    return Composed(values, choices, hydra_settings)


def _changes_to_hydra(found: nested.Tree, source: ConfigLoaderImpl) -> nested.Tree:
    picked, usual = (
        found["runtime"]["choices"],
        {"hydra/launcher": "batched", "hydra/sweeper": "basic"},
    )
    plain = load(source, None, [f"{group}={picked[group]}" for group in usual])
    changes = nested.differences({"hydra": found}, OmegaConf.to_container(plain))  # type: ignore[arg-type]
    automatic = (
        "hydra.runtime",
        "hydra.overrides",
        "hydra.job.config_name",
        "hydra.job.override_dirname",
    )
    usual["hydra/sweeper/sampler"] = "tpe"
    return {
        group: picked[group] for group, name in usual.items() if picked.get(group, name) != name
    } | {key: value for key, value in changes.items() if not nested.is_under(key, automatic)}
