"""Seeding an Atari episode without loading the game again."""

from typing import Any, cast

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs, seeding

from rlrun.core.errors import UsageError


class ReseedWithoutReload(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Makes an episode a function of its seed, as `reset(seed=...)` does, but ten times faster.

    The emulator takes a seed only when it loads the ROM. So this restores the state after the first
    load, and tosses the coin for sticky actions itself (Machado et al. 2018). It must be the
    innermost wrapper.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.game = cast(Any, env.unwrapped)
        if not (self.game.spec and self.game.spec.kwargs.get("frameskip") == 1):
            raise UsageError("ReseedWithoutReload needs an Atari env with env.kwargs.frameskip=1.")
        self.stickiness = self.game.ale.getFloat("repeat_action_probability")
        self.game.ale.setFloat("repeat_action_probability", 0.0)
        self.game.reset(seed=0)
        self.loaded = self.game.clone_state(include_rng=True)
        self.previous: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.game.restore_state(self.loaded)
            self.game.np_random = seeding.np_random(seed)[0]
        self.previous = None
        return self.env.reset(options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        sticks = self.game.np_random.random() < self.stickiness
        if not sticks:
            self.previous = action
        elif self.previous is None:
            self.previous = 0 * action  # The joystick starts at rest.
        return self.env.step(self.previous)
