import json
from pathlib import Path

import pytest

from rlrun.config import overrides
from support.fake_runs import fake_runs
from support.helpers import cli, config_of

TAGS = ["1.10", "1.1", "1e3", "1_000", "+5", "true", "nan", "007", "12345678901234567890"]


def test_a_tag_is_stored_listed_and_found_as_it_was_typed():
    for tag in [*TAGS, "7", "12345678901234567891"]:
        fake_runs(f"tags=[{tag},all]", [1])
    for tag in [*TAGS, "7"]:
        for condition in (f"tag={tag}", f"tags=[{tag},all]"):
            found = json.loads(cli(f"runs --json --where {condition}").stdout)
            assert [run["tags"] for run in found] == [[tag, "all"]]


def test_a_number_is_still_found_however_it_is_written():
    fake_runs("learner.lr=0.001 model.hidden=[10] +env.kwargs.id=007", [1])
    found = {
        condition: len(json.loads(cli(f"runs --json --where {condition}").stdout))
        for condition in ("learner.lr=1e-3", "model.hidden=[1e1]", "env.kwargs.id=7")
    }
    assert list(found.values()) == [1, 1, 0]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("tags=[1.10, 'a,2', été, 1${seed}]", [["1.10", "a,2", "été", "1${seed}"]]),
        ("tags=[1.10],[1.20]", [["1.10"], ["1.20"]]),
        ("expert.columns.obs=[0,1.50]", [["0", "1.50"]]),
        ("expert.columns.mask=null", [None]),
        ("log.info=[1e3]", [["1e3"]]),
        ("env=1.10", ["1.10"]),
        ("addon=null,icm", [None, "icm"]),
        ("hydra.sweeper.study_name=2.0", ["2.0"]),
        ("hydra.launcher.account=1_10", ["1_10"]),
        ("env.kwargs.size=[1.10,1e3]", [[1.1, 1000]]),
    ],
)
def test_a_name_is_text_and_all_else_is_in_hydras_grammar(text, values):
    assert list(overrides.parse([text])[0].values) == values


def test_an_option_may_be_named_like_a_number():
    Path("mine/experiment").mkdir(parents=True)
    for name, seed in (("1.1", 1), ("1.10", 10)):
        Path(f"mine/experiment/{name}.yaml").write_text(f"seed: {seed}")
    assert config_of("+experiment=1.10", config_dirs=[Path("mine")]).seed == 10
