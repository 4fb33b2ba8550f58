"""Writes docs/config-reference.md: python scripts/reference.py

The general keys come from the schema and conf/rlrun.yaml, and those of a part from its class.
"""

import dataclasses
import inspect
import re
from collections import defaultdict
from pathlib import Path

from rlrun.config import catalog, yaml_files
from rlrun.config.groups import compose_groups
from rlrun.config.overrides import as_text
from rlrun.config.schema import INIT_KEYS, Config
from rlrun.config.validate import defaults_of, describe, part_class, settable, types_of
from rlrun.core import nested

PAGE = Path(__file__).parents[1] / "docs" / "config-reference.md"
HEAD = """# Config reference

`scripts/reference.py` generates this page from the parts' classes and from [conf/](../conf).
[Training](training.md#the-config) says how the values are composed. An algorithm or a preset may
change a default: `rlrun train --cfg job env=... algo=...` prints what applies. Every count of steps
is in environment steps, summed over all envs. `${with_memory:A,B}` is A with `model.memory`, and
otherwise B.
"""


def page() -> str:
    general = general_keys()
    sections = {
        "General": key_table(row for row in general if not row[0].startswith("env.")),
        "env": option_table("env") + key_table(r for r in general if r[0].startswith("env.")),
        "algo": option_table("algo"),
        **{part: option_table(part) + key_table(part_keys(part)) for part in catalog.PARTS},
        "preset": option_table("preset"),
    }
    return HEAD + "".join(f"\n## {title}\n{body}" for title, body in sections.items())


def general_keys() -> list[tuple[str, str, str, str]]:
    file, hints = catalog.CONF / "rlrun.yaml", nested.flatten(schema(Config) | {"init": INIT_KEYS})
    meanings = comments(file)
    return [
        (key, describe(hints[key]), literal(value), meanings[key])
        for key, value in nested.flatten(yaml_files.read(file)).items()
        if key != "defaults"
    ]


def schema(section: type) -> dict:
    return {
        name: schema(hint) if dataclasses.is_dataclass(hint) else hint
        for name, hint in types_of(section).items()
    }


def part_keys(group: str) -> list[tuple[str, str, str, str]]:
    """One row for each meaning of a key, with the default of every option that has it."""
    users = defaultdict(lambda: defaultdict(list))
    options = catalog.options(group)
    for option in options:
        # This recipe sets no value.
        section = compose_groups({"algo": "sqil", "preset": "none", group: option}, ()).values[
            group
        ]
        section = defaults_of(cls := part_class(group, section)) | section
        for key, hint in settable(cls).items():
            row = (f"{group}.{key}", describe(hint), attributes(cls)[key])
            users[row][literal(section[key])].append(option)
    order = [key for key, *_ in users]
    return [
        (key, values, "; ".join(f"{v} ({', '.join(names)})" for v, names in by.items()), meaning)
        for (key, values, meaning), by in sorted(users.items(), key=lambda u: order.index(u[0][0]))
    ]


def attributes(cls: type) -> dict[str, str]:
    """What the docstrings of a class and of its bases say of each field."""
    text = "\n".join(inspect.getdoc(base) or "" for base in reversed(cls.__mro__))
    found = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", text, re.MULTILINE)
    found = ((name, words.replace("None", "null").replace("|", "\\|")) for name, words in found)
    return {name: " ".join(words.split()) for name, words in found}


def comments(file: Path) -> dict[str, str]:
    """The comment after each key."""
    found, path = {}, []
    for indent, key, rest in re.findall(r"^( *)(\w+):(.*)", file.read_text("utf-8"), re.MULTILINE):
        path = [*path[: len(indent) // 2], key]
        if " # " in rest:
            found[".".join(path)] = rest.partition(" # ")[2]
    return found


def literal(value: object) -> str:
    return f"`{value if isinstance(value, str) else as_text('', value)[1:]}`"


def option_table(group: str) -> str:
    options = catalog.listing(group, ())[group]
    return table(("option", "is"), options.items())


def key_table(rows) -> str:
    return table(("key", "values", "default", "meaning"), rows)


def table(header: tuple[str, ...], rows) -> str:
    lines = [header, ["---"] * len(header), *([f"`{name}`", *rest] for name, *rest in rows)]
    return "\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
