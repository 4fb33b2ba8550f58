"""From what the user gave to a checked config: groups, then a file, then overrides."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.config import catalog, nested, yaml_files
from rlrun.config.groups import Composed, compose_groups, stem
from rlrun.config.overrides import Job
from rlrun.config.schema import ENV_IDENTITY, Config
from rlrun.config.validate import LABELS, part_class, settable, validate
from rlrun.core.errors import UsageError, unknown_name


@dataclasses.dataclass(frozen=True)
class Layer:
    """One source of config: the options that it selects, and the values that it sets."""

    selection: dict[str, str]
    values: nested.Tree


@dataclasses.dataclass(frozen=True)
class Sources:
    base: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The content of `--config`."""
    config_dirs: tuple[Path, ...] = ()


def compose(job: Job, sources: Sources) -> Config:
    dirs = sources.config_dirs
    file, shell = _layer(sources.base, dirs), _layer(job, dirs)
    if any(file.selection.get(group, name) != name for group, name in shell.selection.items()):
        file = _without_its_defaults(file, shell, dirs)
    selection = file.selection | shell.selection
    given = nested.merge(_without_default_name(file), shell.values)
    absent = _absent_but_complete(file, shell, dirs)
    composed = compose_groups({g: name for g, name in selection.items() if g not in absent}, dirs)
    names = composed.choices | absent
    values = nested.merge(_fitted(composed, selection, given, dirs), given)
    values |= {"algo": names["algo"], "preset": names["preset"]}
    for key, default in composed.values.items():
        if isinstance(default, dict) and not isinstance(values[key], dict):
            raise UsageError(f"{key} must be a section of keys, not {values[key]!r}.")
    for group in ("env", *catalog.PARTS):
        values[group] = {"name": names[group], **values[group]}
    if values.get("exp_name") is not None:
        return validate(yaml_files.resolve(_with_eval_env(values, dirs)))
    # Named after the checked seed, in which 1e3 has become 1000.
    config = validate(yaml_files.resolve(_with_eval_env(values | {"exp_name": "-"}, dirs)))
    return dataclasses.replace(config, exp_name=f"{stem(names)}_seed{config.seed}")


def amend(stored: Mapping[str, Any], job: Job, config_dirs: tuple[Path, ...] = ()) -> Config:
    """A stored config with some values changed. Today's defaults play no part in it."""
    changes = _with_eval_env(nested.nest(job), config_dirs)
    values = nested.merge(stored, changes)
    if "eval.env.name" in job:
        values["eval"]["env"] = changes["eval"]["env"]
    return validate(yaml_files.resolve(values))


def reread(saved: Mapping[str, Any], job: Job | None = None, dirs: tuple[Path, ...] = ()) -> Config:
    """`amend` for a checkpoint's config, whose text has been resolved already."""
    return amend(yaml_files.escape(saved), job or {}, dirs)


def _layer(source: Mapping[str, Any], dirs: tuple[Path, ...]) -> Layer:
    selection: dict[str, str] = {}
    rest = {}
    for key, value in source.items():
        group = key.removesuffix(".name")
        is_group = group in catalog.GROUPS or bool(dirs and catalog.options(group, dirs))
        if is_group and isinstance(value, Mapping):
            rest[key] = {name: entry for name, entry in value.items() if name != "name"}
            selection |= {group: str(value["name"])} if "name" in value else {}
        elif is_group and (value is not None or group in ("preset", "addon")):
            selection[group] = (
                "none" if value is None else catalog.ALIASES.get((group, str(value)), str(value))
            )
        elif not is_group:
            rest[key] = value
    return Layer(selection, nested.nest(rest))


def _without_default_name(file: Layer) -> nested.Tree:
    """A stored config's name should follow a new seed, unless someone chose that name."""
    named = {"env", "algo"} <= file.selection.keys()
    default = f"{stem(file.selection)}_seed{file.values.get('seed')}" if named else None
    return {k: v for k, v in file.values.items() if (k, v) != ("exp_name", default)}


def _without_its_defaults(file: Layer, shell: Layer, dirs: tuple[Path, ...]) -> Layer:
    """What a file says beyond its own options' defaults, which must not leak into other options."""
    main: dict[str, str] = {
        g: file.selection[g] for g in ("env", "algo", "addon") if g in file.selection
    }
    usual = compose_groups(main, dirs).choices
    selection = {g: name for g, name in file.selection.items() if g in main or name != usual.get(g)}
    defaults = compose_groups(file.selection, dirs).values
    # Resolved with the file's own length, so that a share of the steps counts as a default too.
    length = {k: v for k, v in nested.flatten(file.values).items() if k == "train.steps"}
    resolved = yaml_files.resolve(nested.merge(defaults, nested.nest(length)))
    chosen = nested.differences(_without_default_name(file), resolved)
    kept = nested.nest(chosen | nested.differences(nested.nest(length), defaults))
    new = compose_groups(selection | shell.selection, dirs)
    for group in catalog.PARTS:
        if group in kept and new.choices[group] != file.selection.get(group, usual[group]):
            kept[group] = _known(kept[group], group, new.values[group], labels=())
    if "env" in kept and new.choices["env"] != usual["env"]:
        kept["env"] = {key: value for key, value in kept["env"].items() if key not in ENV_IDENTITY}
    return Layer(selection, kept)


def _absent_but_complete(file: Layer, shell: Layer, dirs: tuple[Path, ...]) -> dict[str, str]:
    """Options from a `--config-dir` that is not given now, but whose values the file holds."""

    def is_complete(group: str) -> bool:
        return "_target_" in file.values.get(
            "learner" if group in ("algo", "preset") else group, {}
        )

    return {
        group: name
        for group, name in file.selection.items()
        if group not in shell.selection
        and is_complete(group)
        and name not in catalog.options(group, dirs)
    }


def _fitted(
    composed: Composed, selection: Mapping[str, str], given: nested.Tree, dirs: tuple[Path, ...]
) -> nested.Tree:
    """Drop what a recipe or preset says about a part that the user has swapped for another."""
    values = composed.values
    for group in catalog.PARTS:
        section = given[group] if isinstance(given.get(group), dict) else {}
        if section.get("_target_", values[group]["_target_"]) != values[group]["_target_"]:
            values[group] = _known(values[group], group, section)
        elif group in selection:
            own = yaml_files.read(catalog.options(group, dirs)[composed.choices[group]])
            values[group] = _known(values[group], group, values[group], labels=(*LABELS, *own))
    return values


def _known(
    section: nested.Tree, group: str, new: nested.Tree, labels: tuple[str, ...] = LABELS
) -> nested.Tree:
    valid = {*settable(part_class(group, new)), *labels}
    return {key: value for key, value in section.items() if key in valid}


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
