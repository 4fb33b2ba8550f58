"""A buffer is updated in place, or each step would cost time in proportion to its capacity."""

import math
import re
from contextlib import closing

import jax
import pytest

from rlrun.loops.jax_loop import JaxLoop
from rlrun.loops.python_loop import PythonLoop
from rlrun.loops.run_batch import RunBatch
from support.helpers import TINY, setup_of

pytestmark = pytest.mark.slow

CAPACITY = 400_000
IMAGES = "env=gym env.id=support.gym_envs:images +env.kwargs={shape:[5,5,1],dtype:uint8}"


def compiled(setup):
    batch = RunBatch.on(1, jax.devices("cpu"))
    if setup.config.env.manager == "jax":
        loop = JaxLoop(batch, [setup.run_spec(setup.env)], 0, [])
        return next(iter(loop.programs.values())).compiled.result()
    with closing(setup.env.open(4)) as envs:
        loop = PythonLoop(batch, setup.agent, 0, envs, 0, None, setup.env)
    return loop.act[None][1].compiled.result()


@pytest.mark.parametrize(
    "line",
    [
        "buffer=uniform",
        "buffer=prioritized",
        "buffer=prioritized model.memory=gru model.memory_size=4",
        "buffer=her env=bitflip",
        "buffer=her env=gym env.id=support.goal_envs:Line env.manager=base",
        "buffer=prioritized env.manager=base learner.n_step=3",
        f"buffer=prioritized {IMAGES} env.manager=base model.conv=[[4,3,1]] model.hidden=[8]",
    ],
)
def test_the_compiled_loop_copies_nothing_as_large_as_the_buffer(line):
    program = compiled(setup_of(f"{TINY} {line} buffer.capacity={CAPACITY}")).as_text()
    shapes = re.findall(r"= \w+\[([\d,]+)\]\S* copy\(", program)
    assert shapes
    assert max(math.prod(map(int, shape.split(","))) for shape in shapes) < CAPACITY / 16
