"""The defaults of a part. They are those of its class, but for what a recipe or a preset sets."""

from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from rlrun.config import catalog, yaml_files
from rlrun.config.groups import Composed, Selection
from rlrun.config.validate import LABELS, defaults_of, fields_of, known_keys, part_class
from rlrun.core import nested
from rlrun.core.escaping import escape
from rlrun.learners.options import unsupported

Dirs = tuple[Path, ...]


def with_class_defaults(values: nested.Tree) -> nested.Tree:
    """An unresolved config, in which each part also has the keys that it leaves to its class."""

    def completed(group: str, section: Mapping[str, Any]) -> nested.Tree:
        return {**_class_defaults(group, section), **section}

    parts = {group: completed(group, values[group]) for group in catalog.PARTS}
    if "_target_" not in (several := parts["addon"]):
        own = {name: section for name, section in several.items() if isinstance(section, dict)}
        several |= {name: completed("addon", section) for name, section in own.items()}
    return values | parts


def that_fit(
    composed: Composed, selection: Selection, given: nested.Tree, dirs: Dirs
) -> nested.Tree:
    """Drop what a recipe or preset says about a part that the user has swapped for another."""

    def fitted(group: str, option: str, defaults: nested.Tree, section: Any) -> nested.Tree:
        named = section if isinstance(section, dict) and "_target_" in section else defaults
        defaults = _for_required_fields(group, option, named, dirs) | defaults
        if not _is_same(named["_target_"], defaults["_target_"]):
            return known_keys(defaults, group, named)
        if group not in selection and not defaults.keys() - {*LABELS, *fields_of(group, defaults)}:
            return defaults
        own = yaml_files.read(catalog.options(group, dirs)[option])
        kept = own if group in selection else defaults.keys() - _inherited_keys(group, own)
        return known_keys(defaults, group, defaults, labels=(*LABELS, *kept))

    values = composed.values
    for group in catalog.PARTS:
        option, section = composed.choices[group], given.get(group)
        if isinstance(option, str):
            values[group] = fitted(group, option, values[group], section)
        elif isinstance(section, dict):
            values[group] = {n: fitted(group, n, values[group][n], section.get(n)) for n in option}
    learner = given.get("learner")
    named = learner if isinstance(learner, dict) and "_target_" in learner else values["learner"]
    for group, key in (each.split(".") for each in unsupported(part_class("learner", named))):
        file = catalog.options(group, dirs)[str(composed.choices[group])]
        if key in values[group] and key not in yaml_files.read(file):
            del values[group][key]
    return values


def _class_defaults(group: str, section: Mapping[str, Any]) -> nested.Tree:
    return dict(escape(defaults_of(part_class(group, section))))


def _for_required_fields(group: str, option: str, named: nested.Tree, dirs: Dirs) -> nested.Tree:
    """Where a class has no default, that of the option which it replaces or builds on."""
    required = fields_of(group, named).keys() - _class_defaults(group, named).keys()
    options, found = catalog.options(group, dirs), nested.Tree()
    while required and (file := options.pop(option, None)):
        content = yaml_files.read(file)
        found = (_class_defaults(group, content) if "_target_" in content else {}) | found
        option = next(
            (base for base in map(str, content.get("defaults", ())) if base in options), ""
        )
    return {key: value for key, value in found.items() if key in required}


def _is_same(target: Any, other: Any) -> bool:
    return str(target).replace(":", ".") == str(other).replace(":", ".")


def _inherited_keys(group: str, own: Container[str]) -> set[str]:
    """The keys of rlrun's options, which a user's files may have from those that they build on."""
    sections = map(yaml_files.read, catalog.options(group).values())
    return {key for section in sections for key in fields_of(group, section) if key not in own}
