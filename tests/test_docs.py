"""The guides' code and commands, run as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.helpers import REPO, cli

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (REPO / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["envs.md", "python.md"])
def test_a_guide_runs_from_top_to_bottom(page):
    for language, code in blocks(page):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
        elif language == "python":
            subprocess.run([sys.executable, "-c", code], check=True)
        else:
            for command in code.splitlines():
                result = cli(command.removeprefix("rlrun "))
                assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]
