"""A `--config` file and an option's file, as people and editors write them."""

from pathlib import Path

import pytest

import rlrun
from support.helpers import config_of

NAMES = """
exp_name: 2024
tags: [1.10, 1e3, 007, no]
expert: {columns: {obs: [0, 1.50]}}
env: {kwargs: {zip: 01234, opens: 12:30, size: 1.10, windy: no}}
"""
OPTION = "# @package _global_\nenv:\n  id: CartPole-v1\nseed: 5 # café\n"


def with_option(content, group="env"):
    Path("mine", group).mkdir(parents=True)
    Path("mine", group, "own.yaml").write_bytes(content)
    return config_of(f"+{group}=own", config_dirs=[Path("mine")])


@pytest.mark.parametrize("is_option", [False, True])
def test_a_name_in_a_file_stays_text(is_option):
    if is_option:
        config = with_option(NAMES.encode(), "experiment")
    else:
        Path("own.yaml").write_text(NAMES)
        config = config_of("", config_file=Path("own.yaml"))
    assert (config.exp_name, config.tags) == ("2024", ("1.10", "1e3", "007", "no"))
    assert config.expert.columns.obs == ("0", "1.50")
    assert config.env.kwargs == {"zip": "01234", "opens": "12:30", "size": 1.1, "windy": False}


@pytest.mark.parametrize(
    "content",
    [
        OPTION.encode("utf-8-sig"),
        OPTION.encode("utf-16"),
        f"# My env.\n\n{OPTION}".encode(),
        f"---\n{OPTION}".encode(),
        OPTION.replace(" _global_", "\t_global_ # at the top").encode(),
    ],
    ids=["byte-order mark", "UTF-16", "title", "document marker", "comment"],
)
def test_an_options_package_is_found(content):
    config = with_option(content)
    assert (config.seed, config.env.id) == (5, "CartPole-v1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(OPTION.encode("cp1252"), "not UTF-8"), (b"- 1\n", "a list"), (b"a:\n\tb: 1", "line 2")],
)
def test_an_option_that_cannot_be_read_is_named_with_the_cause(content, cause):
    with pytest.raises(rlrun.UsageError, match=f"own.yaml .*{cause}"):
        with_option(content)
