"""One Gymnasium env: checked against its declaration, and translated to the agent's form."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import RunError, UsageError, blame, user_code
from rlrun.core.signature import MASK_KEY, Spaces, no_legal_choice
from rlrun.envs.hosted.pool import Records, Start
from rlrun.envs.hosted.recipe import Env


class Slot:
    """Writes what its env does into `record`, a view of one record without axes."""

    def __init__(self, env: Env, index: int, spaces: Spaces, record: Records) -> None:
        self.env, self.index, self.spaces, self.record = env, index, spaces, record
        self.playing: Start | None = None
        self.observation: Any = None
        """The last observation, as the env gave it."""
        self.info: dict[str, Any] = {}

    def start(self, start: Start) -> None:
        self.playing = start
        with user_code(f"Env {self.index}, in reset,"):
            result = self.env.reset(seed=start.episode.seed)
        self.observation, self.info = unpack(result, "reset", ("observation", "info"))
        self._write_obs("obs", ended=False)
        self.record["reward"], self.record["terminated"], self.record["truncated"] = 0, False, False
        if start.replay is not None:
            self._replay(start.replay)

    def step(self, action: NDArray[Any]) -> None:
        if self.playing is None:
            return
        if not self._advance(action):
            self.record["obs"] = self.record["next_obs"]
        elif self.playing.autoreset:
            episode = self.playing.episode
            outcome = {
                name: self.record[name].item() for name in ("reward", "terminated", "truncated")
            }
            self.start(Start(episode._replace(number=episode.number + 1)))
            for name, value in outcome.items():
                self.record[name] = value
        else:
            self.playing = None

    def _replay(self, actions: NDArray[Any]) -> None:
        total = np.float32(0)
        for action in actions:
            # An env that does not repeat itself may now forbid what was legal before.
            mask = self.record["obs"]["mask"] if self.spaces.masked else None
            if (mask is not None and not mask[range(len(action)), action].all()) or self._advance(
                action
            ):
                self.record["truncated"] = True
                return
            total += self.record["reward"]
            self.record["obs"] = self.record["next_obs"]
        self.record["reward"] = total

    def _advance(self, action: NDArray[Any]) -> bool:
        try:
            result = self.env.step(self.spaces.action.decode(action))
        except (Exception, SystemExit) as error:
            raise blame(f"Env {self.index}, in step,", error) from error
        names = ("observation", "reward", "terminated", "truncated", "info")
        self.observation, *scalars, self.info = unpack(result, "step", names)
        for name, value in zip(names[1:4], scalars, strict=True):
            array = np.asarray(value)
            if array.size != 1 or array.dtype.kind not in "biuf":
                raise UsageError(f"The env's {name} must be one number, not {value!r}.")
            self.record[name] = array.item()
        ended = bool(self.record["terminated"] or self.record["truncated"])
        self._write_obs("next_obs", ended)
        return ended

    def _write_obs(self, field: str, ended: bool) -> None:
        record = self.record[field]
        for leaf in self.spaces.leaves:
            array = np.asarray(leaf.pick(self.observation))
            leaf.check_form(array.shape, array.dtype)
            record[f"value{leaf.name}"] = leaf.encode(array.reshape(leaf.space.shape))
        if self.spaces.masked:
            record["mask"] = self._mask(ended)

    def _mask(self, ended: bool) -> Any:
        offered = find_mask(self.env, self.spaces, self.observation, self.info)
        if offered is None:
            if ended:
                return self.spaces.choices
            raise UsageError(
                "The env must offer an action mask with every observation or with none."
            )
        mask = self.spaces.encode_mask(offered)
        if mask.shape != self.spaces.choices.shape:
            raise UsageError(f"The action mask has an axis too many for {self.spaces.action}.")
        empty = ~mask.any(axis=-1)
        if empty.any() and not ended:
            raise RunError(f"{no_legal_choice(self.index, int(empty.argmax()))}.")
        # Nothing acts on a last observation, but a learner must not meet an empty mask.
        return np.where(empty[:, None], self.spaces.choices, mask)


def find_mask(env: Env, spaces: Spaces, observation: Any, info: dict[str, Any]) -> Any:
    """The mask in whichever of the three ways the env offers it, or None."""
    if (mask := spaces.mask_within(observation)) is not None:
        return mask
    if MASK_KEY in info:
        return info[MASK_KEY]
    if not env.has_wrapper_attr("action_masks"):
        return None
    method: Callable[[], Any] = env.get_wrapper_attr("action_masks")
    with user_code("The env, in action_masks,"):
        return method()


def unpack(result: Any, method: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    if not (
        isinstance(result, tuple) and len(result) == len(names) and isinstance(result[-1], dict)
    ):
        raise UsageError(f"The env's {method} must return ({', '.join(names)}), with info a dict.")
    return result
