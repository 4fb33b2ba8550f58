"""From what the user gave to a checked config: groups, then a file, then overrides."""

import dataclasses
import datetime
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.config import (
    addons,
    catalog,
    interpolation,
    part_defaults,
    secrets,
    stored,
    warm_start,
)
from rlrun.config.groups import Option, compose_groups, stem
from rlrun.config.layers import Layer, Sources
from rlrun.config.overrides import Job
from rlrun.config.schema import ENV_IDENTITY, Config, as_dict
from rlrun.config.validate import (
    fields_of,
    validate,
)
from rlrun.core import nested
from rlrun.core.errors import UsageError, unknown_name
from rlrun.runs import migrations


def compose(job: Job, sources: Sources) -> Config:
    dirs = sources.config_dirs
    file, shell = Layer.of(sources.base, dirs), Layer.of(job, dirs)
    if any(file.selection.get(group, name) != name for group, name in shell.selection.items()):
        file = stored.carried_over(sources, shell)
    selection = file.selection | shell.selection
    absent = _absent_but_complete(file, shell, dirs)
    composed = compose_groups({g: name for g, name in selection.items() if g not in absent}, dirs)
    names = composed.choices | absent
    given = nested.merge(
        *(_with_addon_keys(v, names["addon"]) for v in (file.without_default_name(), shell.values))
    )
    defaults = part_defaults.that_fit(composed, selection, given, dirs)
    if names["env"] == "none" and not nested.flatten(given).get("eval.env.name"):
        defaults = nested.merge(defaults, {"eval": {"episodes": 0}})
    values = nested.merge(defaults, given)
    values |= {"algo": names["algo"], "preset": names["preset"]}
    for key, default in composed.values.items():
        if isinstance(default, dict) and not isinstance(values[key], dict):
            raise UsageError(f"{key} must be a section of keys, not {values[key]!r}.")
    if not isinstance(absent.get("addon", ""), str):
        values["addon"] = given["addon"]
    values = part_defaults.with_class_defaults(values)
    if values["init"]["from"]:
        inherited = warm_start.inherited(interpolation.resolve(values, sources.now)).items()
        own = nested.flatten(given)
        values = nested.merge(values, nested.nest({k: v for k, v in inherited if k not in own}))
    for group in ("env", *catalog.PARTS):
        values[group] = {"name": names[group], **values[group]}
    if values.get("exp_name") is not None:
        return resolved(_with_eval_env(values, dirs), sources.now)
    # Named after the checked seed, in which 1e3 has become 1000.
    values = _with_eval_env(values | {"exp_name": "-"}, dirs)
    config = resolved(values, sources.now)
    return dataclasses.replace(config, exp_name=f"{stem(names)}_seed{config.seed}")


def amend(saved: Mapping[str, Any], job: Job, config_dirs: tuple[Path, ...] = ()) -> Config:
    """A stored config with some values changed. The current conf/ is not read for it."""
    changes = _with_eval_env(nested.nest(job), config_dirs)
    values = nested.merge(migrations.parts(saved, fields_of), changes)
    if "eval.env.name" in job:
        values["eval"]["env"] = changes["eval"]["env"]
    return resolved(values)


def resolved(values: nested.Tree, now: datetime.datetime | None = None) -> Config:
    config = validate(interpolation.resolve(values, now))
    if found := list(secrets.find(values)):
        return dataclasses.replace(config, secrets=secrets.of_text(found, as_dict(config)))
    return config


def _with_addon_keys(values: nested.Tree, addon: Option) -> nested.Tree:
    if "addon" not in values:
        return values
    return values | {"addon": addons.with_single_lifted(values["addon"], addon)}


def _absent_but_complete(file: Layer, shell: Layer, dirs: tuple[Path, ...]) -> dict[str, Option]:
    """Options from a `--config-dir` that is not given now, but whose values the file holds."""

    def is_complete(group: str, option: Option) -> bool:
        section = file.values.get("learner" if group in ("algo", "preset") else group, {})
        parts = [section] if isinstance(option, str) else [section.get(n, {}) for n in option]
        return all("_target_" in part for part in parts)

    return {
        group: option
        for group, option in file.selection.items()
        if group not in shell.selection
        and is_complete(group, option)
        and not set(addons.names_of(option)) <= catalog.options(group, dirs).keys()
    }


def _with_eval_env(values: nested.Tree, dirs: tuple[Path, ...]) -> nested.Tree:
    """Spell out an evaluation env that is given as another option of the `env` group."""
    name = nested.flatten(values).get("eval.env.name")
    if name is None or "_target_" in values["eval"]["env"]:
        return values
    if name not in (valid := catalog.options("env", dirs)):
        raise unknown_name("env", str(name), valid)
    option = compose_groups({"env": name, "preset": "none"}, dirs).values["env"]
    identity = {key: option[key] for key in ENV_IDENTITY if key in option}
    return nested.merge({"eval": {"env": identity}}, values)
