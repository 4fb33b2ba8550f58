"""What the shell offers for an override: groups, their options, and keys."""

import ast
from collections.abc import Iterator
from pathlib import Path

import typer

from rlrun.config import catalog
from rlrun.core import nested

PACKAGES = {
    "model": "networks",
    "policy": "policies",
    "buffer": "buffers",
    "learner": "learners",
    "addon": "addons",
}


def groups() -> list[str]:
    return list(catalog.GROUPS)


def overrides(ctx: typer.Context, incomplete: str) -> list[str]:
    """Typer keeps those that begin with `incomplete`."""
    folders = [Path(name).expanduser() for name in ctx.params.get("config_dir") or ()]
    folders = [folder for folder in folders if folder.is_dir()]
    # Bash hands over `env=car` as three words, and wants only the last one back.
    before = " ".join(ctx.params.get("overrides") or ()).replace(" = ", "=").replace(" =", "=")
    last, start = before.rpartition(" ")[2], incomplete[: incomplete.find("=") + 1]
    if key := start or (last if "=" not in last.removesuffix("=") else ""):
        listed = incomplete[len(start) : incomplete.rfind(",") + 1]  # The values of a sweep so far.
        return [start + listed + option for option in catalog.options(key.strip("+="), folders)]
    names = [
        f"{name}=" for name in (*catalog.GROUPS, *_keys(folders)) if name.startswith(incomplete)
    ]
    # A shell puts a space after its only match.
    return [*names, f"{names[0]}VALUE"] if len(names) == 1 else names


def _keys(folders: list[Path]) -> list[str]:
    files = {"": [catalog.CONF / "rlrun.yaml"]} | {
        f"{part}.": [
            file for top in catalog.search_path(folders) for file in (top / part).rglob("*.yaml")
        ]
        for part in catalog.PARTS
    }
    keys = {
        prefix + key for prefix, some in files.items() for file in some for key in _keys_in(file)
    }
    return sorted(
        keys
        | {
            f"{part}.{name}"
            for part in catalog.PARTS
            for name in set(_fields_of(part)) - set(catalog.PROVIDED)
        }
    )


def _fields_of(part: str) -> Iterator[str]:
    """Of rlrun's classes for a part, read from their source, since importing JAX takes a second."""
    for file in (Path(__file__).parents[1] / PACKAGES[part]).glob("*.py"):
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and "component" in map(
                ast.unparse, node.decorator_list
            ):
                fields = (
                    ast.unparse(line) for line in node.body if isinstance(line, ast.AnnAssign)
                )
                yield from (
                    f.partition(":")[0] for f in fields if " = " in f and "ClassVar" not in f
                )


def _keys_in(file: Path) -> list[str]:
    import yaml

    try:
        content = yaml.load(file.read_bytes(), yaml.CSafeLoader)
    except (OSError, yaml.YAMLError):  # A run that uses the file will say what is wrong with it.
        return []
    keys = nested.flatten(content) if isinstance(content, dict) else {}
    return [key for key in keys if key != "defaults"]
