"""One Gymnasium env: checked against its declaration, and translated to the agent's form."""

import contextlib
import functools
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import RunError, UsageError, blame, user_code
from rlrun.core.info import EpisodeInfo, Totals, cost_in, duration_in
from rlrun.envs.curriculum import Curriculum
from rlrun.envs.python.factory import Env, follow_curriculum
from rlrun.envs.python.vector import Records, Start
from rlrun.spaces.kinds import Box, Joint
from rlrun.spaces.leaves import ALIVE
from rlrun.spaces.signature import JOINT_MASK_KEY, MASK_KEY, Spaces, no_legal_choice
from rlrun.spaces.team import OUTCOMES_KEY, Team

STEP = ("observation", "reward", "terminated", "truncated", "info")
SCALARS = struct.Struct("f??")
"""A record's reward and its two flags."""
PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.bool_}


class EnvAdapter:
    """Writes its env's outputs into `record`, a zero-dimensional view of one NumPy record."""

    def __init__(
        self, env: Env, index: int, spaces: Spaces, record: Records, curriculum: Curriculum = ()
    ) -> None:
        self.env, self.index, self.spaces, self.record = env, index, spaces, record
        self.curriculum, self.length, self.episode_info = curriculum, 0, EpisodeInfo()
        self.current: Start | None = None
        self.observation: Any = None
        """The last observation, as the env gave it."""
        self.info: dict[str, Any] = {}
        # Cached: looking up a field or checking a shape costs as much as a cheap env's step.
        offset = record.dtype.fields["reward"][1]  # type: ignore[index]
        self.write_scalars = functools.partial(SCALARS.pack_into, _memory(record), offset)
        self.arrays = {
            field: [(leaf, record[field][f"value{leaf.name}"]) for leaf in spaces.leaves]
            for field in ("obs", "next_obs")
        }
        self.obs_bytes, self.next_bytes = (_memory(record[field]) for field in self.arrays)
        self.checked_forms: set[Any] = set()
        extras = (spaces.masked, spaces.players, spaces.sets, spaces.costs, spaces.duration)
        self.is_plain = isinstance(spaces.obs, Box) and not any(extras)
        self.usual_form: Any = None
        """The types, shape and dtype of a step's result that has passed every check by them."""
        self.obs_dtype = self.arrays["obs"][0][1].dtype
        size = len(self.obs_bytes)
        whole = struct.Struct(f"{size}s{size}s{offset - 2 * size}x{SCALARS.format}")
        self.write_whole = functools.partial(whole.pack_into, _memory(record), 0)

    def start(self, start: Start) -> None:
        self.reset(start)
        self.write_scalars(0, False, False)
        if start.replay is not None:
            self._replay(start.replay)

    def step(self, action: Any) -> Totals | None:
        """`action` is in the env's form. Returns the info of an episode that it ends."""
        if self.current is None:
            return None
        if not self._advance(action):
            return None
        totals = self.episode_info.totals()
        if self.current.autoreset:
            self.reset(self.current.after(self.length))
        else:
            self.current = None
        return totals

    def reset(self, start: Start) -> None:
        self.current, self.length, self.episode_info = start, 0, EpisodeInfo()
        with user_code(f"Env {self.index}, in reset,"):
            follow_curriculum(self.env, self.curriculum, start.step)
            result = self.env.reset(seed=start.episode.seed)
        self.observation, self.info = unpack(result, "reset", ("observation", "info"))
        self._write_obs("obs", ended=False)

    def _replay(self, actions: NDArray[Any]) -> None:
        total = np.float32(0)
        for action in actions:
            # A non-deterministic env may now mask an action that was legal before.
            may_forbid = self.spaces.masked or self.spaces.picked
            forbidden = may_forbid and not self.spaces.allows(self.legal(), action)
            if forbidden or self._advance(self.spaces.action.decode(action)):
                self.record["truncated"] = True
                return
            total += self.record["reward"]
        self.record["reward"] = total

    def _advance(self, action: Any) -> bool:
        """Returns whether the episode has ended."""
        try:
            result = self.env.step(action)
        except UsageError:
            raise
        except (Exception, SystemExit) as error:
            raise blame(f"Env {self.index}, in step,", error) from error
        # All the checks together cost more than a cheap env's step, so the usual case skips them.
        form = _form_of(result) if self.is_plain else None
        if form is None or form != self.usual_form or result[2] or result[3]:
            return self._check_and_write(result, form)
        self.observation, reward, _, _, self.info = result
        obs = self.observation.astype(self.obs_dtype, copy=False).tobytes()
        self.write_whole(obs, obs, reward, False, False)
        self.length += 1
        if self.info:
            self.episode_info.add(self.info)
        return False

    def _check_and_write(self, result: Any, form: Any) -> bool:
        observation, reward, terminated, truncated, self.info = unpack(result, "step", STEP)
        is_scalar = {type(reward), type(terminated), type(truncated)} <= PLAIN_NUMBERS
        if not is_scalar:
            reward, terminated, truncated = map(_one_number, STEP[1:4], result[1:4])
        self.write_scalars(reward, terminated, truncated)
        self.length += 1
        if self.info:
            self.episode_info.add(self.info)
            if self.spaces.agents or self.spaces.players:
                self.record["agents"] = self.info[OUTCOMES_KEY]
        if self.spaces.costs:
            self.record["costs"] = [cost_in(self.info, key) for key in self.spaces.costs]
        if self.spaces.duration:
            self.record["duration"] = duration_in(self.info, self.spaces.duration, terminated)
        before, self.observation = self.observation, observation
        if terminated:
            self._write_last_obs(before)
            return True
        self._write_obs("next_obs", ended=bool(truncated))
        if truncated:
            return True
        self.obs_bytes[:] = self.next_bytes
        if form and is_scalar and self.spaces.leaves[0].outside(observation, np) is None:
            self.usual_form = form
        return False

    def _write_last_obs(self, before: Any) -> None:
        """Nothing bootstraps from a terminal observation, so the one before replaces a bad one."""
        with contextlib.suppress(UsageError, ValueError, KeyError):
            self._write_obs("next_obs", ended=True)
            if all(np.isfinite(array).all() for _, array in self.arrays["next_obs"]):
                return
        self.observation, self.next_bytes[:] = before, self.obs_bytes

    def _write_obs(self, field: str, ended: bool) -> None:
        observation = self.spaces.padded(self.observation)
        for leaf, destination in self.arrays[field]:
            array = np.asarray(leaf.pick(observation))
            if (form := (leaf.path, array.shape, array.dtype)) not in self.checked_forms:
                leaf.check_form(array.shape, array.dtype)
                self.checked_forms.add(form)
            destination[...] = leaf.encode(array.reshape(leaf.space.shape))
        if self.spaces.players:
            self.record[field]["player"] = self.env.unwrapped.to_play  # type: ignore[attr-defined]
        if self.spaces.masked:
            self.record[field]["mask"] = self._mask(field, ended)

    def _mask(self, field: str, ended: bool) -> Any:
        env_mask = find_mask(self.env, self.spaces, self.observation, self.info)
        if env_mask is None:
            if ended:
                return self.spaces.choices
            raise UsageError(
                "The env must offer an action mask with every observation or with none."
            )
        mask = self.spaces.encode_mask(env_mask)
        if mask.size != self.spaces.choices.size:
            raise UsageError(f"The action mask has too many axes for {self.spaces.action}.")
        mask = mask.reshape(self.spaces.choices.shape)
        if self.spaces.picked:
            mask = self.spaces.legal_in(self._value(field), mask)
        if self.spaces.agents:
            mask = Team.of(self.spaces).with_choices_for_absent(mask, self.observation[ALIVE] > 0)
        empty = ~mask.any(axis=-1)
        if empty.any() and not ended:
            raise RunError(f"{no_legal_choice(self.spaces, self.index, int(empty.argmax()))}.")
        if self.spaces.picked and empty.any():
            mask |= empty[:, None] & self.spaces.legal_in(self._value(field), None)
        return self.spaces.never_empty(mask)

    def legal(self) -> Any:
        """`[dim, choice]`, for the observation to act on."""
        mask = self.record["obs"]["mask"] if self.spaces.masked else None
        return self.spaces.legal_in(self._value("obs"), mask)

    def _value(self, field: str) -> Any:
        return self.spaces.build(dict(self.arrays[field]).__getitem__)


def _memory(record: Records) -> memoryview:
    return record[None].view(np.uint8).data


def _form_of(result: Any) -> tuple[Any, ...] | None:
    """None unless it is five values, of which the first is an array."""
    if type(result) is not tuple or len(result) != len(STEP):
        return None
    obs, reward, terminated, truncated, info = result
    if type(obs) is not np.ndarray:
        return None
    return obs.shape, obs.dtype, type(reward), type(terminated), type(truncated), type(info)


def _one_number(name: str, value: Any) -> Any:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise UsageError(f"The env's {name} must be one number, not {value!r}.")
    return array.item()


def find_mask(env: Env, spaces: Spaces, observation: Any, info: dict[str, Any]) -> Any:
    """The env's action mask from its observation, `info` or `action_masks()`, or None."""
    mask = _mask_by_dim(env, spaces, observation, info)
    if not isinstance(spaces.action, Joint) or (joint := info.get(JOINT_MASK_KEY)) is None:
        return mask
    if mask is None:
        return np.asarray(joint)
    both = spaces.encode_mask(np.asarray(joint)) & spaces.encode_mask(mask)
    return both.reshape(spaces.action.declared.sizes)


def _mask_by_dim(env: Env, spaces: Spaces, observation: Any, info: dict[str, Any]) -> Any:
    if (mask := spaces.mask_within(observation)) is not None:
        return mask
    if MASK_KEY in info:
        return info[MASK_KEY]
    if not env.has_wrapper_attr("action_masks"):
        return None
    with user_code("The env, in action_masks,"):
        method = env.get_wrapper_attr("action_masks")
        return method() if callable(method) else method


def unpack(result: Any, method: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    if not (
        isinstance(result, tuple) and len(result) == len(names) and isinstance(result[-1], dict)
    ):
        raise UsageError(f"The env's {method} must return ({', '.join(names)}), with info a dict.")
    return result
