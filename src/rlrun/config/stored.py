"""What the user chose in a `--config` file, as opposed to the defaults that it also holds.

That matters when an override selects another option, into which those defaults must not leak.
"""

import contextlib
from pathlib import Path

from rlrun.config import addons, interpolation
from rlrun.config.groups import compose_groups
from rlrun.config.layers import Layer, Sources
from rlrun.config.overrides import Job
from rlrun.config.part_defaults import with_class_defaults
from rlrun.config.schema import ENV_IDENTITY
from rlrun.config.validate import known_keys
from rlrun.core import nested
from rlrun.core.errors import UsageError
from rlrun.runs.folder import RunFolder

MAIN_GROUPS = ("env", "algo", "addon")
"""These decide which option of every other group applies by default."""


def overrides_to_store(job: Job, sources: Sources) -> Job | None:
    """The overrides that reproduce a new run's config with no file. None if they are unknown."""
    shell = Layer.of(job, sources.config_dirs)
    with contextlib.suppress(UsageError):  # The file's options are in a --config-dir not given.
        file = carried_over(sources, shell) if sources.base else Layer({}, {})
        both = Layer(file.selection | shell.selection, nested.merge(file.values, shell.values))
        return {key: value for key, value in both.as_job().items() if key != "run_dir"}
    return None


def carried_over(sources: Sources, shell: Layer) -> Layer:
    """The file's overrides, less those about an option that `shell` replaces."""
    dirs, chosen = sources.config_dirs, _overrides_of_file(sources)
    old, new = (compose_groups(chosen.selection | more, dirs) for more in ({}, shell.selection))
    values = dict(chosen.values)
    for group in values.keys() & old.choices.keys():
        before, after = old.choices[group], new.choices[group]
        if before == after:
            continue
        if group == "env":
            values[group] = {k: v for k, v in values[group].items() if k not in ENV_IDENTITY}
        elif isinstance(before, str) and isinstance(after, str):
            values[group] = known_keys(values[group], group, new.values[group], labels=())
        else:
            by_name = {before: values[group]} if isinstance(before, str) else values[group]
            values[group] = {n: by_name[n] for n in addons.names_of(after) if n in by_name}
    return Layer(chosen.selection, values)


def _overrides_of_file(sources: Sources) -> Layer:
    """The overrides that the file's run stored, and any other value that is not a default."""
    dirs = sources.config_dirs
    file = Layer.of(sources.base, dirs)
    stored = Layer.of(sources.base_overrides or {}, dirs)
    usual = compose_groups({g: n for g, n in file.selection.items() if g in MAIN_GROUPS}, dirs)
    selection = {
        group: name
        for group, name in file.selection.items()
        if group in MAIN_GROUPS or group in stored.selection or name != usual.choices.get(group)
    }
    defaults = compose_groups(selection, dirs)
    values = (
        _changed_train_steps(file, defaults.values)
        if sources.base_overrides is None
        else stored.values
    )
    if "addon" in values:
        values["addon"] = addons.with_single_lifted(values["addon"], defaults.choices["addon"])
    expected = interpolation.resolve(with_class_defaults(nested.merge(defaults.values, values)))
    edits = nested.differences(file.without_default_name(), expected)
    return Layer(selection, nested.merge(values, nested.nest(edits)))


def _changed_train_steps(file: Layer, defaults: nested.Tree) -> nested.Tree:
    """A file's own `train.steps`, from which the defaults of its periods and schedules follow."""
    changed = nested.differences(file.values, defaults)
    return nested.nest({key: value for key, value in changed.items() if key == "train.steps"})


def stored_overrides(config_file: Path) -> Job | None:
    """If this is the config in a run's folder, the overrides that the run stored."""
    folder = RunFolder(config_file.parent)
    with contextlib.suppress(UsageError):  # The config is complete without them.
        if folder.config_file == config_file:
            return folder.read_provenance().get("overrides")
    return None
