"""What each release stored with tests/make_fixtures.py answers and resumes as it did there."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from support.helpers import REPO, cli, result_of
from support.stored_runs import answers

pytestmark = pytest.mark.slow

STORED = sorted(file.parent for file in REPO.glob("tests/fixtures/*/release/*/known.json"))

CORRECTED = ("format_2/release/bc_memory", "format_2/release/sqil_memory")
"""Their sequences began with blank carries, so they now resume to another end."""


def assert_answers(folder, known, which, **tolerance):
    for name, expected in known[which].items():
        found = answers(folder / name, known["observations"])
        assert jax.tree.structure(found) == jax.tree.structure(expected)
        np.testing.assert_allclose(jax.tree.leaves(found), jax.tree.leaves(expected), **tolerance)


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_it_answers_and_resumes_as_in_its_release(stored):
    shutil.copytree(stored.parent, ".", dirs_exist_ok=True)
    folder = Path(stored.name)
    known = json.loads((folder / "known.json").read_text())
    assert_answers(folder, known, "stored", rtol=1e-4, atol=1e-5)
    result = cli(f"resume {folder} {known['changes']} --trust")
    assert result.exit_code == 0, result.stderr
    if any(map(stored.match, CORRECTED)):
        assert result_of(folder)["steps"] == 96
        return
    # Another CPU rounds differently, and Adam makes more of that.
    assert_answers(folder, known, "resumed", rtol=2e-3, atol=2e-3)
