"""Under a wrapper, an env's mask is obeyed or the run is refused."""

from contextlib import closing

import numpy as np
import pytest

from rlrun.core.streams import Stream
from rlrun.envs.python.vector import Episode, Start
from support.helpers import cli, setup_of

ENV = "env=gym env.manager=base env.id=support.wrapped_masks:"
OWN = "support.wrapped_masks:"
IN_INFO = "+env.kwargs.way=info"
STACK = "{_target_:FrameStackObservation,stack_size:2}"
DELAY = "{_target_:DelayObservation,delay:1}"


@pytest.mark.parametrize(
    ("line", "wrapper"),
    [
        ("Turns env.wrappers=[FlattenObservation]", "FlattenObservation"),
        ("flattened", "FlattenObservation"),
        ("Turns env.wrappers=[{_target_:FilterObservation,filter_keys:[time]}]", "Filter"),
        (f"Turns env.wrappers=[{STACK}]", "FrameStackObservation"),
        (f"Turns env.wrappers=[{DELAY}]", "DelayObservation"),
        (f"Turns env.wrappers=[{OWN}blank]", "TransformObservation"),
        (f"Turns env.wrappers=[{OWN}Rotated]", "Rotated"),
        (f"Turns {IN_INFO} env.wrappers=[{OWN}Rotated,{OWN}AsInt]", "Rotated"),
        (f"Turns {IN_INFO} env.wrappers=[{{_target_:RepeatAction,num_repeats:2}}]", "Repeat"),
        ("Turns env.wrappers=[{_target_:StickyAction,repeat_action_probability:0.01}]", "Sticky"),
    ],
)
def test_a_wrapper_that_spoils_the_mask_is_refused_by_name(line, wrapper):
    result = cli(f"check {ENV}{line}")
    assert result.exit_code == 2
    assert wrapper in result.stderr and "env.masks=false" in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        f"env.wrappers=[{OWN}halved,{OWN}AsInt]",
        f"env.wrappers=[FlattenObservation,{OWN}MaskMethod]",
        f"{IN_INFO} env.wrappers=[FlattenObservation,{STACK},{DELAY}]",
        f"{IN_INFO} env.wrappers=[{OWN}RotatedWithMask]",
    ],
)
def test_a_mask_that_comes_through_is_obeyed(line):
    env = setup_of(f"{ENV}Turns {line}").env
    assert env.spaces.masked and not env.refusals
    with closing(env.open(1)) as envs:
        records = envs.start({0: Start(Episode(0, Stream.ENV, 0, 0))})
        for step in range(20):
            legal = np.flatnonzero(records["obs"]["mask"])
            assert len(legal) == 2
            records = envs.step(np.int32([[legal[step % 2]]]))


def test_a_mask_that_is_not_wanted_may_be_flattened():
    env = setup_of(f"{ENV}flattened +env.kwargs.strict=false env.masks=false").env
    assert not (env.spaces.masked or env.refusals)
