"""What a config's check says of a guess that it has made, and of a limit that is passed."""

import pytest

from support.flash import FLASH
from support.helpers import cli

TO_FLATTEN = "model.images=flatten env.normalize_obs=true"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "dtype", "line", "says"),
    [
        ("32,32", "float32", "", True),
        ("4,30,8", "int64", "", True),
        ("32,32", "float32", TO_FLATTEN, False),
        ("32,32", "float32", "model=cnn", False),
        ("32,32", "uint8", "", False),
    ],
)
def test_numbers_that_are_taken_for_an_image_are_named_with_the_keys(shape, dtype, line, says):
    env = f"{FLASH} +env.kwargs={{shape:[{shape}],dtype:{dtype}}}"
    result = cli(f"check {env} buffer.capacity=100 {line}")
    assert result.exit_code == 0
    assert (TO_FLATTEN in " ".join(result.stderr.split())) == says


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        (f"model.hidden=[{'8,' * 1000}8]", "a list of at most 1,000"),
        ("env.action_factors=[]", "a list of at least 1"),
        (f"learner.lr={'x' * 5000}", "a finite number"),
        (f"+env.schedule.x=[{'[0,1],' * 1000}[0,1]]", "rising steps"),
    ],
    ids=["long list", "short list", "long text", "long schedule"],
)
def test_a_bad_value_gets_a_short_message_with_the_limit(line, limit):
    result = cli(f"check {line}")
    assert result.exit_code == 2
    assert limit in " ".join(result.stderr.split()) and len(result.stderr) < 300
