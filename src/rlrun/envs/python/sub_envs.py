"""A Gymnasium `VectorEnv` of the user's, in any autoreset mode, read one sub-env at a time."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from rlrun.core.errors import UsageError
from rlrun.envs.python.spaces import read_action_space, read_obs_space
from rlrun.spaces.signature import MASK_KEY, Spaces

Shown = tuple[Any, dict[str, Any]]
"""An observation and its info."""
Stepped = tuple[Any, Any, Any, Any, dict[str, Any]]


class SubEnvs:
    """After `step`, `firsts` holds the start of each episode that has begun, by its sub-env."""

    def __init__(self, envs: "VectorEnv[Any, Any, Any]") -> None:
        for name in ("num_envs", "single_observation_space", "single_action_space"):
            if getattr(envs, name, None) is None:
                raise UsageError(f"The VectorEnv declares no {name}.")
        self.envs, self.count = envs, envs.num_envs
        self.mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.batch_space = gym.vector.utils.batch_space(envs.single_observation_space, self.count)
        call = getattr(envs.unwrapped, "call", None)
        self.masks = getattr(envs.unwrapped, "action_masks", None)
        if call and not self.masks and all(call("has_wrapper_attr", "action_masks")):
            self.masks = lambda: call("action_masks")
        self.firsts: dict[int, Shown] = {}
        self.awaits_reset = np.zeros(self.count, bool)

    def reset(self, seed: int | None) -> list[Shown]:
        self.awaits_reset[:] = False
        return self._rows(*self.envs.reset(seed=seed))

    def step(self, actions: Any) -> list[Stepped | None]:
        """With the true final observations. None for a sub-env that spent the step on its reset."""
        observations, rewards, terminated, truncated, infos = self.envs.step(actions)
        shown, ended = self._rows(observations, infos), np.logical_or(terminated, truncated)
        was_reset, self.awaits_reset = self.awaits_reset, np.zeros(self.count, bool)
        self._check_mode(ended, was_reset, rewards, infos)
        self.firsts = {row: shown[row] for row in np.flatnonzero(was_reset).tolist()}
        rows = np.flatnonzero(ended).tolist()
        if self.mode == AutoresetMode.SAME_STEP:
            for row in rows:
                final = infos["final_obs"][row], _row_of(infos.get("final_info", {}), row)
                self.firsts[row], shown[row] = shown[row], final
        elif rows:
            self._reset_ended(ended, shown, actions)
        return [
            None if was_reset[row] else (obs, rewards[row], terminated[row], truncated[row], info)
            for row, (obs, info) in enumerate(shown)
        ]

    def _reset_ended(self, ended: Any, shown: list[Shown], actions: Any) -> None:
        if self.mode == AutoresetMode.NEXT_STEP and not ended.all():
            self.awaits_reset = ended
            return
        shown[:] = copy.deepcopy(shown)  # The env may write into the same arrays again.
        if self.mode == AutoresetMode.DISABLED:
            after = self._rows(*self.envs.reset(options={"reset_mask": ended.copy()}))
        else:
            observations, rewards, terminated, truncated, infos = self.envs.step(actions)
            self._check_mode(np.logical_or(terminated, truncated), ended, rewards, infos)
            after = self._rows(observations, infos)
        self.firsts |= {row: after[row] for row in np.flatnonzero(ended).tolist()}

    def _check_mode(self, ended: Any, was_reset: Any, rewards: Any, infos: Any) -> None:
        if self.mode == AutoresetMode.SAME_STEP:
            found = "gives no info['final_obs']" if ended.any() and "final_obs" not in infos else ""
        elif "final_obs" in infos or "final_observation" in infos:
            found = "gives the final observation in its info, as in SAME_STEP"
        else:
            is_paid = (was_reset & (ended | (np.asarray(rewards) != 0))).any()
            found = "plays on in the step that should only reset it" if is_paid else ""
        if found:
            raise UsageError(
                f"The VectorEnv's autoreset mode is {self.mode.name}, but after an episode's end "
                f"it {found}. Declare the true one in metadata['autoreset_mode']."
            )

    def _rows(self, observations: Any, infos: dict[str, Any]) -> list[Shown]:
        if self.masks:
            infos = {MASK_KEY: self.masks() if callable(self.masks) else self.masks} | infos
        rows = enumerate(iterate(self.batch_space, observations))
        return [(obs, _row_of(infos, row) if infos else {}) for row, obs in rows]


def _row_of(infos: Any, row: int) -> dict[str, Any]:
    """`_KEY` says which sub-envs have given `KEY`."""
    if not isinstance(infos, dict):  # One dict for each sub-env.
        return infos[row] or {}
    return {
        key: _row_of(values, row) if isinstance(values, dict) else values[row]
        for key, values in infos.items()
        if key not in ("final_obs", "final_info")
        and not (str(key).startswith("_") and key[1:] in infos)
        and (f"_{key}" not in infos or infos[f"_{key}"][row])
        and isinstance(values, dict | list | tuple | np.ndarray)
    }


class FirstSubEnv(gym.Env[Any, Any]):
    """A `VectorEnv` as one env, for playing an episode from its seed. Any other sub-envs idle."""

    def __init__(self, envs: "VectorEnv[Any, Any, Any]") -> None:
        self.sub_envs, self.render_mode = SubEnvs(envs), envs.render_mode
        self.metadata = {"render_modes": [], **envs.metadata}
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space
        self.spaces = Spaces(
            read_obs_space(self.observation_space), read_action_space(self.action_space)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Shown:
        self.shown = self.sub_envs.reset(seed)
        return self.shown[0]

    def step(self, action: Any) -> Stepped:
        actions = [action, *map(self._any_legal_action, self.shown[1:])]
        batch = create_empty_array(self.action_space, len(actions))
        steps = self.sub_envs.step(concatenate(self.action_space, actions, batch))
        firsts = self.sub_envs.firsts
        self.shown = [firsts.get(row) or (s[0], s[4]) for row, s in enumerate(steps)]  # type: ignore[index]
        assert steps[0] is not None
        return steps[0]

    def render(self) -> Any:
        frames = self.sub_envs.envs.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.sub_envs.envs.close()

    def _any_legal_action(self, shown: Shown) -> Any:
        spaces, mask = self.spaces, self.spaces.mask_within(shown[0])
        mask = shown[1].get(MASK_KEY) if mask is None else mask
        legal = None if mask is None or not spaces.discrete_dims else spaces.encode_mask(mask)
        return spaces.action.decode(spaces.first_legal_action(legal))
