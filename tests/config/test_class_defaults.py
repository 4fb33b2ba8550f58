"""A part that is built in Python behaves as its option does."""

import dataclasses

import pytest

from rlrun.config import catalog
from rlrun.config.groups import compose_groups
from rlrun.config.validate import part_class

VARIANTS = {"learner": ["a2c"], "model": ["cnn", "mlp", "residual"], "addon": ["none"]}
"""Options that give another option's class other values."""

OPTIONS = [
    (group, option)
    for group in catalog.PARTS
    for option in catalog.options(group)
    if option not in VARIANTS.get(group, ())
]


@pytest.mark.parametrize(("group", "option"), OPTIONS)
def test_a_class_has_the_defaults_of_its_option(group, option):
    # This recipe sets no value itself.
    section = compose_groups({"algo": "sql", "preset": "none", group: option}, ()).values[group]
    fields = {f.name: f.default for f in dataclasses.fields(part_class(group, section))}
    # A computed value depends on the run.
    given = {k: v for k, v in section.items() if k in fields and "${" not in str(v)}
    assert given == {
        k: list(fields[k]) if isinstance(fields[k], tuple) else fields[k] for k in given
    }
