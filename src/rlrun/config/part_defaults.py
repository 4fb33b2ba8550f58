"""The defaults of a part. They are those of its class, but for what a recipe or a preset sets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.config import catalog, yaml_files
from rlrun.config.groups import Composed, Option, Selection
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
    values, choices = composed.values, {**selection, **composed.choices}
    recipes = [_users_file(g, name, dirs) for g, name in choices.items() if g not in catalog.PARTS]

    def meant(group: str, option: str, is_swapped: bool) -> set[str]:
        """The keys that the user's own files set for this very part. A wrong one is refused."""
        sections: list[Any] = [_users_file(group, option, dirs)]
        sections += [] if is_swapped else [recipe.get(group) for recipe in recipes]
        return {key for section in sections if isinstance(section, dict) for key in section}

    def fitted(group: str, option: str, defaults: nested.Tree, section: Any) -> nested.Tree:
        named = section if isinstance(section, dict) and "_target_" in section else defaults
        if dirs or named is not defaults:
            defaults = _of_base_option(group, option, named, dirs) | defaults
        if not _is_same(named["_target_"], defaults["_target_"]):
            return known_keys(defaults, group, named)
        kept = meant(group, option, group in selection)
        return known_keys(defaults, group, defaults, labels=(*LABELS, *kept))

    for group in catalog.PARTS:
        option, section = composed.choices[group], given.get(group)
        if isinstance(option, str):
            values[group] = fitted(group, option, values[group], section)
        elif isinstance(section, dict):
            values[group] = {n: fitted(group, n, values[group][n], section.get(n)) for n in option}
    learner: Any = given.get("learner")
    is_named = isinstance(learner, dict) and "_target_" in learner
    for key in unsupported(part_class("learner", learner if is_named else values["learner"])):
        group, name = key.split(".")
        if name not in meant(group, str(choices[group]), is_named or "learner" in selection):
            values[group].pop(name, None)
    return values


def _class_defaults(group: str, section: Mapping[str, Any]) -> nested.Tree:
    return dict(escape(defaults_of(part_class(group, section))))


def _of_base_option(group: str, option: str, named: nested.Tree, dirs: Dirs) -> nested.Tree:
    """For a user's class: the values of the option that it replaces or that its file builds on.

    A default that the class itself gives comes first.
    """
    options, cls = catalog.options(group, dirs), part_class(group, named)
    while (file := options.pop(option, None)) and not file.is_relative_to(catalog.CONF):
        bases = map(str, yaml_files.read(file).get("defaults", ()))
        option = next((base for base in bases if base in options), "")
    if file is None or cls is None:
        return {}
    users = (each for each in cls.__mro__ if not each.__module__.startswith("rlrun."))
    own = {name for each in users for name in vars(each)} & defaults_of(cls).keys()
    base = _class_defaults(group, yaml_files.read(file))
    return {key: base[key] for key in fields_of(group, named) if key in base and key not in own}


def _users_file(group: str, option: Option, dirs: Dirs) -> nested.Tree:
    file = catalog.options(group, dirs).get(str(option)) if dirs else None
    if file is None or file.is_relative_to(catalog.CONF):
        return {}
    return nested.nest(yaml_files.load(file, group))


def _is_same(target: Any, other: Any) -> bool:
    return str(target).replace(":", ".") == str(other).replace(":", ".")
