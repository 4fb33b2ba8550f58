"""The `addon` section, which holds one add-on's keys, or a section for each of several."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rlrun.core.errors import UsageError, unknown_name


class AddonSection(NamedTuple):
    name: str
    key: str
    """Where it lies in the config: `addon`, or `addon.NAME`."""
    values: Mapping[str, Any]


def selected(value: Sequence[Any]) -> str | tuple[str, ...]:
    """What `addon=[...]` selects. A list of one is that add-on, and an empty one is `none`."""
    names = tuple(str(name) for name in value if name not in (None, "none"))
    if len(set(names)) < len(names):
        raise UsageError(f"addon=[{','.join(names)}] names an add-on twice.")
    return names if len(names) > 1 else next(iter(names), "none")


def names_of(selection: str | Sequence[str]) -> tuple[str, ...]:
    return (selection,) if isinstance(selection, str) else tuple(selection)


def sections(addon: Mapping[str, Any]) -> list[AddonSection]:
    """Each add-on's own section, in the order in which they apply."""
    if not isinstance(names := addon.get("name"), list | tuple):
        return [AddonSection("addon" if names in (None, "none") else str(names), "addon", addon)]
    for key in addon.keys() - {"name", *names}:
        having = (f"addon.{n}.{key}" for n in names if key in _section(addon, n))
        raise unknown_name("key", f"addon.{key}", (f"addon.{n}" for n in names), next(having, ""))
    return [AddonSection(name, f"addon.{name}", _section(addon, name)) for name in names]


def with_single_lifted(addon: Any, selection: str | tuple[str, ...]) -> Any:
    """With one add-on, `addon.icm.scale` means `addon.scale`."""
    if not (isinstance(addon, dict) and isinstance(addon.get(selection), dict)):
        return addon
    flat = {key: value for key, value in addon.items() if key != selection}
    return flat | addon[selection]


def _section(addon: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    if not isinstance(section := addon.get(name), Mapping):
        raise UsageError(f"addon.{name} must be a section of keys, not {section!r}.")
    return section
