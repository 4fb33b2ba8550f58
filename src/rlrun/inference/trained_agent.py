"""A trained agent that needs no env."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from rlrun.actor import Carry, Deployed
from rlrun.agent import Agent
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.errors import UsageError
from rlrun.core.streams import Stream
from rlrun.core.types import Action, Obs
from rlrun.inference.inputs import Hidden, Inputs, critic_only, read_inputs
from rlrun.inference.loading import restore_agent
from rlrun.learners.qmix import QMIXLearner
from rlrun.runs.checkpoint import Checkpoint
from rlrun.spaces.kinds import Choices, Joint
from rlrun.spaces.leaves import STATE
from rlrun.spaces.sets import resize
from rlrun.spaces.signature import Spaces
from rlrun.spaces.team import Team


class TrainedAgent:
    """A trained agent, as `rlrun.load` returns it.

    Each method takes an observation as the env gives it, or a batch of them, and then returns a
    batch. An action mask has one array per action dimension, or those arrays concatenated. A mask
    inside a Dict observation is used without being passed. An agent with `model.memory` acts only
    through `episode`. A team takes dicts by agent, and returns one for the agents that were passed.
    """

    def __init__(self, saved: Checkpoint, seed: int | None = None) -> None:
        seed = saved.header.config["seed"] if seed is None else seed
        self._set_up(*restore_agent(saved), saved.header.step, seed)

    @classmethod
    def _of(cls, agent: Agent, deployed: Deployed, step: int, seed: int) -> "TrainedAgent":
        """For a run that is still training."""
        made = cls.__new__(cls)
        made._set_up(agent, deployed, step, seed)
        return made

    def _set_up(self, agent: Agent, deployed: Deployed, step: int, seed: int) -> None:
        self._agent, self._deployed = jax.device_put((agent, deployed))
        self._spaces, self._step, self._seed = agent.spaces, Step.at(step), np.uint32(seed)
        # Mutable, since it shares them with its episodes.
        self._draws, self._has_warned = itertools.count(1), list[bool]()
        self._carry: Carry = None
        self._hidden = critic_only(agent)

    def episode(self) -> "AgentEpisode":
        """A new episode, or a batch of them. It has these methods, and carries the memory."""
        return AgentEpisode(self)

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action.

        Args:
            obs: An observation, or a batch of them.
            mask: The legal actions, as non-zero entries.

        Returns:
            The action, in the form that the env's `step` takes.
        """
        return self._act(obs, mask, None)

    def sample(self, obs: Any, mask: Any = None) -> Any:
        """An exploring action, with schedules such as ε at their values in the checkpoint.

        Args:
            obs: An observation, or a batch of them.
            mask: The legal actions, as non-zero entries.

        Returns:
            The action, in the form that the env's `step` takes. Each call draws anew.
        """
        return self._act(obs, mask, Step.at(next(self._draws)))

    def probabilities(self, obs: Any, mask: Any = None) -> Any:
        """How likely each choice is under the learnt policy. For Q-values that is the greedy one.

        Args:
            obs: An observation, or a batch of them.
            mask: The legal actions, as non-zero entries.

        Returns:
            An array in the shape that `q_values` has, with 0 for an illegal choice.

        Raises:
            UsageError: If the action has no choices.
        """
        if not self._spaces.discrete_dims:
            raise UsageError("This agent's actions are continuous, and so have no probabilities.")
        inputs = self._for_acting(obs, mask, "probabilities")
        found = _probabilities(self._agent, self._deployed, self._carry, inputs.batch)
        return _tables(inputs, obs, np.asarray(found), 0)

    def q_values(self, obs: Any) -> Any:
        """The Q-value of each action. No action mask is applied.

        Args:
            obs: An observation, or a batch of them.

        Returns:
            `[n]`, or for a multi-discrete action `[dimensions, largest n]`, padded with -inf.
            Under a joint mask it has an axis for each dimension.

        Raises:
            UsageError: If the algorithm does not act on Q-values.
        """
        if self._agent.learner.output != "values":
            raise UsageError("This agent has no value for each action.")
        inputs = self._for_values(obs, "q_values", hidden=self._hidden)
        values = _output(self._agent, self._deployed, self._carry, inputs.batch)
        return _tables(inputs, obs, np.asarray(values), -np.inf)

    def value(self, obs: Any, state: Any = None) -> Any:
        """The state value V(s).

        Args:
            obs: An observation, or a batch of them.
            state: For MAPPO, the env's global state if it has one.

        Returns:
            One number for each observation.

        Raises:
            UsageError: If the algorithm has no state-value critic.
        """
        learner = self._agent.learner
        if not hasattr(learner, "state_value"):
            raise UsageError("This agent has no critic of states.")
        self._require_state(state, getattr(learner, "central_critic", False))
        batch, rows, _ = self._for_values(obs, "value", state)
        values = np.asarray(_value(self._agent, self._deployed, self._carry, batch, None))[rows]
        return self._by_agent(obs, lambda _, n: values[..., n]) if self._spaces.agents else values

    def team_value(self, obs: Any, actions: Any, state: Any = None) -> Any:
        """The Q-value that VDN or QMIX gives to the actions of all the agents together.

        Args:
            obs: Each agent's observation by its name, or a batch of them.
            actions: Likewise, the action of each of those agents.
            state: The env's global state, if it has one.

        Returns:
            One number for each observation.

        Raises:
            UsageError: If the algorithm has no mixer.
        """
        if not isinstance(learner := self._agent.learner, QMIXLearner):
            raise UsageError("This agent has no value for a team's action.")
        self._require_state(state, learner.mixer == "qmix")
        batch, rows, spaces = self._for_values(obs, "team_value", state)
        team = Team.of(spaces)
        action = np.tile(self._spaces.blank_action(), (batch.count, 1))
        for agent in map(team.names.index, obs):
            action[:, team.dims(agent)] = team.members[agent].action.encode(
                actions[team.names[agent]]
            )
        return np.asarray(_value(self._agent, self._deployed, self._carry, batch, action))[rows]

    def _for_acting(self, obs: Any, mask: Any, asked: str) -> Inputs:
        inputs = read_inputs(self._spaces, obs, mask, True, hidden=self._hidden)
        self._begin_step(inputs.batch, asked)
        if inputs.batch.mask is None and self._spaces.masked and not self._has_warned:
            self._has_warned.append(True)
            warnings.warn(
                "This agent was trained with action masks, and without one it may choose an "
                "illegal action. Pass it, as in agent.predict(obs, mask=info['action_mask']).",
                stacklevel=4 if asked == "act" else 3,
            )
        return inputs

    def _act(self, obs: Any, mask: Any, draw: Step | None) -> Any:
        batch, rows, spaces = self._for_acting(obs, mask, "act")
        decoded = spaces.action.decode(np.asarray(self._take_step(batch, draw))[rows])
        return {name: decoded[name] for name in obs} if self._spaces.agents else decoded

    def _begin_step(self, batch: Obs, asked: str) -> None:
        if self._agent.recurrence:
            raise UsageError(
                "This agent has memory, so it must know where an episode starts. Call "
                "episode = agent.episode() at each reset, and then episode.predict(obs)."
            )

    def _take_step(self, batch: Obs, draw: Step | None) -> Any:
        when = (self._seed, self._step, draw)
        action, self._carry = _step(self._agent, self._deployed, self._carry, batch, *when)
        return action

    def _for_values(self, obs: Any, asked: str, state: Any = None, hidden: Hidden = ()) -> Inputs:
        inputs = read_inputs(self._spaces, obs, None, False, state, hidden)
        self._begin_step(inputs.batch, asked)
        return inputs

    def _require_state(self, state: Any, reads_state: bool) -> None:
        if reads_state and state is None and STATE in Team.of(self._spaces).central:
            raise UsageError("This value depends on the global state. Pass state=env.state().")

    def _by_agent(self, obs: Any, result_for: Callable[[Team, int], Any]) -> dict[Any, Any]:
        team = Team.of(self._spaces)
        return {name: result_for(team, team.names.index(name)) for name in obs}


class AgentEpisode(TrainedAgent):
    """A trained agent within one episode, as `TrainedAgent.episode` returns it.

    `predict` and `sample` each take one step. `probabilities`, `q_values` and `value` may be asked
    before that, of the same observation. If a step has only those, the greedy action counts as
    taken. In a turn-based game, each player needs an episode of its own.
    """

    def __init__(self, trained: TrainedAgent) -> None:
        vars(self).update(vars(trained))
        self._carry, self._count = None, 0
        self._open_step: Obs | None = None
        """The observation whose values have been asked for, and whose action has not."""
        self._asked: set[str] = set()
        self._awaits_reward = False

    def add_reward(self, reward: Any) -> None:
        """Tell it the last step's reward, as an agent with `model.previous_reward` needs."""
        if not np.isfinite(reward).all():
            raise UsageError(f"A reward must be finite, not {reward}.")
        self._close_step()
        if self._carry:
            rewards = np.broadcast_to(np.float32(reward), self._count)
            self._carry = self._agent.with_reward(self._carry, rewards)
        self._awaits_reward = False

    def _begin_step(self, batch: Obs, asked: str) -> None:
        if not self._agent.recurrence:
            return
        if self._open_step and (asked in self._asked or not _same(self._open_step, batch)):
            self._close_step()
        if self._awaits_reward:
            raise UsageError(
                "This agent reads the previous reward. Call episode.add_reward(reward) after each "
                "step of the env."
            )
        if self._carry is None:
            self._count, self._carry = (
                batch.count,
                self._agent.initial_carry(batch.count, self._deployed),
            )
        if batch.count != self._count:
            raise UsageError(
                f"This episode began with a batch of {self._count}, and now gets {batch.count}."
            )
        # A copy, since an env may write its next observation into the same array.
        self._open_step = trees.each(np.array, batch)
        self._asked.add(asked)

    def _take_step(self, batch: Obs, draw: Step | None) -> Any:
        self._open_step, self._asked, self._awaits_reward = None, set(), self._agent.reads_reward
        return super()._take_step(batch, draw)

    def _close_step(self) -> None:
        if self._open_step:
            self._take_step(self._open_step, None)


def _tables(inputs: Inputs, obs: Any, values: Any, padding: float) -> Any:
    """From `[batch, dim, choice]` to the form that the user gets: for a team, by agent."""
    batch, rows, spaces = inputs
    real = spaces.legal_in(batch.value, None)
    values = np.where(real, resize(values, -1, real.shape[-1]), padding)
    real = np.broadcast_to(real, values.shape)
    if not spaces.agents:
        return _table(spaces, values, real)[rows]
    team = Team.of(spaces)
    dims = {name: team.choice_dims(team.names.index(name)) for name in obs}
    members = dict(zip(team.names, team.members, strict=True))
    return {x: _table(members[x], values[:, own], real[:, own])[rows] for x, own in dims.items()}


def _table(spaces: Spaces, values: Any, real: Any) -> Any:
    values, real = (each[..., : spaces.choices.shape[1]] for each in (values, real))
    if isinstance(spaces.action, Joint):
        values, real = (x.reshape(len(x), *spaces.action.declared.sizes) for x in (values, real))
    elif isinstance(spaces.action, Choices) and not spaces.action.shape:
        values, real = values[:, 0], real[:, 0]
    if any(each.is_ragged for each in spaces.picked.values()):  # The padding is none of the user's.
        values = values[tuple(slice(index.max() + 1) for index in real.nonzero())]
    return values


def _same(obs: Obs, other: Obs) -> bool:
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, obs.value, other.value)))


_output, _probabilities = jax.jit(Agent.output), jax.jit(Agent.probabilities)


@jax.jit
def _step(
    agent: Agent,
    deployed: Deployed,
    carry: Carry,
    obs: Obs,
    seed: Array,
    step: Step,
    draw: Step | None,
) -> tuple[Action, Carry]:
    key = None if draw is None else Stream.LOADED_AGENT.key(seed, draw)
    return agent.step(deployed, carry, obs, key, step)


@jax.jit
def _value(agent: Agent, deployed: Deployed, carry: Carry, obs: Obs, action: Action | None) -> Any:
    """V(obs) or, given a team's action, its Q-value."""
    learner: Any = agent.learner
    obs = agent.seen(deployed, carry, obs)
    with agent.matmul_precision():
        if action is None:
            return learner.state_value(deployed.params, obs)
        return learner.team_value(deployed.params, obs, action)
