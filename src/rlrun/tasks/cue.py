"""A tiny test env that any algorithm should solve in seconds, with each kind of action."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.component import component
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import ActionSpace, Box, Choices, Continuous, Parts
from rlrun.spaces.signature import ACHIEVED_GOAL, DESIRED_GOAL, Spaces

Kind = Literal["discrete", "masked", "continuous", "hybrid", "pointer", "turns"]
State = tuple[Array, Array]
"""The cue that is to be answered, and the time."""

CUES = 3
BEST_RETURN = 3.0
MASKED, BOX = Choices.of((4, 2)), Continuous((0.0, -3.0), (1.0, 5.0), (2,))
ACTIONS: dict[Kind, ActionSpace] = {
    "discrete": Choices((3,), (-1,), ()),
    "masked": MASKED,
    "continuous": BOX,
    "hybrid": Parts((BOX, MASKED)),
}
# Well inside the box: a Gaussian's mean that drifts past a bound gets no gradient.
POINTS = ((0.3, 2.6), (0.7, -0.6), (0.5, 1.0))


@component
class Cue:
    """Shows one of three cues at each of three steps, with a reward of up to 1 for each answer.

    `discrete`: name the cue, with choices that start at -1.
    `masked`: in two dimensions. The first has a fourth choice, and a masked one gives a NaN reward.
    `continuous`: come close to a point of an asymmetric Box.
    `hybrid`: both of the last two, each for half.

    With `hidden`, the first cue holds for all three steps and is shown only once.
    """

    kind: Kind = "discrete"
    hidden: bool = False
    max_episode_steps = None

    @property
    def spaces(self) -> Spaces:
        masked = self.kind in ("masked", "hybrid")
        return Spaces(Choices.of(CUES + self.hidden), ACTIONS[self.kind], masked)

    def reset(self, key: Key) -> tuple[State, Array]:
        cue = jax.random.randint(key, (), 0, CUES)
        return (cue, jnp.int32(0)), cue

    def step(self, state: State, action: Any, key: Key) -> tuple[State, Outcome]:
        (cue, time), (_, drawn) = state, self.reset(key)
        next_cue, shown = (cue, jnp.int32(CUES)) if self.hidden else (drawn, drawn)
        outcome = Outcome(shown, self.reward(cue, action), time == 2, jnp.bool(False))
        return (next_cue, time + 1), outcome

    def action_mask(self, state: State) -> tuple[Array, Array]:
        return jnp.arange(4) != state[0] + 1, jnp.ones(2, bool)

    def reward(self, cue: Array, action: Any) -> Array:
        if self.kind == "hybrid":
            halves = Cue("continuous").reward(cue, action[0]), Cue("masked").reward(cue, action[1])
            return jnp.stack(halves).mean()
        if self.kind == "discrete":
            return jnp.asarray(1.0 * (action == cue - 1))
        if self.kind == "masked":
            right = (action == jnp.array([cue, cue % 2])).mean()
            return jnp.where(action[0] == cue + 1, jnp.nan, right)
        return 1 - 4 * jnp.sum(((action - jnp.array(POINTS)[cue]) / jnp.array([1, 8])) ** 2)


@component
class GoalCue(Cue):
    """A `Cue` with goals. It shows the right action, and a step achieves the action that it took.

    With `hidden`, the goal holds for all three steps, as hindsight replay assumes.
    """

    hidden: bool = True

    @property
    def plain(self) -> Cue:
        return Cue(self.kind, self.hidden)

    @property
    def spaces(self) -> Spaces:
        plain, goal = self.plain.spaces, Box(jax.eval_shape(self.goal, 0).shape)
        return Spaces(
            Parts((goal, goal), (ACHIEVED_GOAL, DESIRED_GOAL)), plain.action, plain.masked
        )

    def reset(self, key: Key) -> tuple[State, Any]:
        state, cue = self.plain.reset(key)
        return state, {ACHIEVED_GOAL: 0 * self.goal(cue), DESIRED_GOAL: self.goal(cue)}

    def step(self, state: State, action: Any, key: Key) -> tuple[State, Outcome]:
        state, outcome = self.plain.step(state, action, key)
        goals = {ACHIEVED_GOAL: self.as_goal(action), DESIRED_GOAL: self.goal(state[0])}
        return state, outcome._replace(next_obs=goals)

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        choices, box = jnp.split(achieved_goal - desired_goal, [len(ACTIONS[self.kind].sizes)])
        rewards = [(choices == 0).mean()] if choices.size else []
        rewards += [1 - jnp.sum(box**2)] if box.size else []
        return jnp.stack(rewards).mean()

    def goal(self, cue: Array) -> Array:
        point, choices = jnp.array(POINTS)[cue], jnp.array([cue, cue % 2])
        right = {"discrete": cue - 1, "masked": choices, "continuous": point}
        return self.as_goal(right.get(self.kind, (point, choices)))

    def as_goal(self, action: Any) -> Array:
        return jnp.asarray(ACTIONS[self.kind].encode(action, jnp), jnp.float32)


@component
class PointerCue:
    """Shows two to four things among padding of NaN, and pays 1 for picking the largest."""

    kind: Kind = "pointer"
    hidden: bool = False
    max_episode_steps = None
    spaces = Spaces(
        Parts((Box((4, 1)), Box((4,), "bool")), ("things", "things_mask")), Choices.of(4)
    )

    def reset(self, key: Key) -> tuple[State, Any]:
        order, count = jax.random.split(key)
        ranks = jax.random.uniform(order, (4,)).argsort()
        is_real = ranks < jax.random.randint(count, (), 2, 5)
        things = jnp.where(is_real, ranks, jnp.nan)
        return (things, jnp.int32(0)), {"things": things[:, None], "things_mask": is_real}

    def step(self, state: State, action: Any, key: Key) -> tuple[State, Outcome]:
        (things, time), ((drawn, _), obs) = state, self.reset(key)
        reward = (things[action] == jnp.nanmax(things)) + 0 * things[action]
        return (drawn, time + 1), Outcome(obs, reward, time == 2, jnp.bool(False))


@component
class TurnCue:
    """Two players answer three cues each, with double moves. A right answer takes 1 from the other.

    That is paid one move later, often in the other's turn. With `hidden`, a player's first cue
    holds for all its moves and is shown only once.
    """

    kind: Kind = "turns"
    hidden: bool = False
    max_episode_steps = None
    order = (0, 1, 1, 0, 0, 1)

    @property
    def spaces(self) -> Spaces:
        shown, moves = Choices.of(CUES + self.hidden), Choices.of(CUES)
        return Spaces(shown, moves, players=2, perfect_information=not self.hidden)

    def reset(self, key: Key) -> tuple[Any, Array]:
        cues = jax.random.randint(key, (2,), 0, CUES)
        return (cues, jnp.int32(0), jnp.zeros(2)), cues[0]

    def step(self, state: Any, action: Array, key: Key) -> tuple[Any, Outcome]:
        (cues, time, owed), mover = state, self.to_play(state)
        right, ended = action == cues[mover], time == len(self.order) - 1
        won = right * jnp.where(jnp.arange(2) == mover, 1.0, -1.0)
        after = (cues if self.hidden else self.reset(key)[0][0], time + 1, won)
        shown = jnp.where(self.hidden & (time > 0), CUES, after[0][self.to_play(after)])
        return after, Outcome(
            shown, owed + ended * won, ended, jnp.bool(False), info={"right": right}
        )

    def to_play(self, state: Any) -> Array:
        return jnp.array(self.order)[state[1] % len(self.order)]


@component
class TeamCue:
    """Three agents, each with a `Cue` of its own and a best return of 3.

    Two are alike. The third leaves after its first answer, and has `discrete` actions unless those
    of the others are `continuous`.
    """

    kind: Kind = "discrete"
    hidden: bool = False
    max_episode_steps = None

    @property
    def probes(self) -> dict[str, Cue]:
        guest = Cue("continuous" if self.kind == "continuous" else "discrete")
        return dict.fromkeys(("left", "right"), Cue(self.kind, self.hidden)) | {"guest": guest}

    @property
    def spaces(self) -> Spaces:
        return Spaces.of_team({name: probe.spaces for name, probe in self.probes.items()})

    def reset(self, key: Key) -> tuple[Any, Any]:
        keys = dict(zip(self.probes, jax.random.split(key, 3), strict=True))
        results = {name: probe.reset(keys[name]) for name, probe in self.probes.items()}
        states = {name: state for name, (state, _) in results.items()}
        return states, {name: obs for name, (_, obs) in results.items()}

    def step(self, states: Any, actions: Any, key: Key) -> tuple[Any, Outcome]:
        after, outcomes, keys = {}, {}, jax.random.split(key, 3)
        for (name, probe), own_key in zip(self.probes.items(), keys, strict=True):
            after[name], outcomes[name] = probe.step(states[name], actions[name], own_key)
        reward = BEST_RETURN * outcomes["guest"].reward * (states["guest"][1] == 0)
        outcomes["guest"] = outcomes["guest"]._replace(reward=reward, terminated=jnp.bool(True))
        by_agent = trees.each(
            lambda *each: dict(zip(outcomes, each, strict=True)), *outcomes.values()
        )
        return after, by_agent._replace(truncated=jnp.bool(False))

    def action_mask(self, states: Any) -> dict[str, Any]:
        return {name: self.probes[name].action_mask(states[name]) for name in ("left", "right")}
