"""A policy's return from logs alone, or the reason why they cannot tell."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.config.schema import Config
from rlrun.core import confidence, trees
from rlrun.core.clock import Step
from rlrun.core.types import Obs, Transition
from rlrun.data import sources
from rlrun.inference import features, fitted_q
from rlrun.inference.features import Pairs
from rlrun.inference.fitted_q import Fit, Steps
from rlrun.loops.evaluation import EvalPolicy, EvalSettings
from rlrun.networks import inputs
from rlrun.runs.result import Estimate
from rlrun.spaces.kinds import Box, Choices
from rlrun.spaces.signature import Spaces

FEWEST_EPISODES, FEWEST_RELIED_ON = 20, 10
MOST_STEPS, MOST_HORIZON, MOST_ENTRIES, MOST_FEATURES = 100_000, 2000, 256, 600

MOST_UNCOVERED = 0.05
"""How often, in an episode, the policy may take an action that the logs do not cover."""

PASSES = 4
"""Of fitting smooth features. Each attends more to where the one before found the policy to go."""

EVEN_SHARE = 0.3
"""Of that attention, which stays spread over all rows."""

MOST_REACH = 1 / 3
"""Smooth features count as failed if the interval reaches over this share of the returns' range."""

ROUNDING = 1e-4

NOT_COVERED = "The logs do not cover what the policy would do:"
UNSETTLED = f"{NOT_COVERED} it heads where they hold too little, and the values do not settle."


class Unsupported(Exception):
    """Its argument is the reason."""


def of_agent(
    agent: Agent, deployed: Deployed, step: int, config: Config, data: str, horizon: int | None
) -> Estimate:
    if agent.recurrence:
        return Estimate(False, "The agent has memory, so no logged step says what it would do.")
    settings = EvalSettings(1, 1, config.eval.deterministic)
    policy = EvalPolicy(settings, agent, deployed, np.uint32(config.seed), Step.at(step))

    def act(obs: Obs) -> Any:
        return policy.act(None, obs, None, np.uint32(0))[0]

    return estimate(act, agent.spaces, config, data, horizon)


def estimate(
    act: Callable[[Obs], Any],
    spaces: Spaces,
    config: Config,
    data: str,
    horizon: int | None,
    clips: bool = True,
) -> Estimate:
    """With `clips`, the bounds of a Box action are the env's, and not merely those of the data."""
    if spaces.agents:
        return Estimate(False, "A team's return is not estimated from logs.")
    if sum(leaf.space.blank().size for leaf in spaces.leaves) > MOST_ENTRIES:
        return Estimate(False, f"An observation has over {MOST_ENTRIES} entries.")
    # An agent's bins would move each logged action to another.
    logged = spaces.with_action(spaces.unshaped().action, False) if _is_binned(spaces) else spaces
    steps = sources.read_steps(data, vars(config.expert.columns), logged, False, True)

    def as_logged(obs: Obs) -> Any:
        action = np.array(act(obs))
        if logged is not spaces:
            return logged.action.encode(spaces.action.decode(action))
        if clips and spaces.box:
            bounded = np.pad(spaces.box.has_bounds(), (spaces.discrete_dims, 0))
            return np.where(bounded, np.clip(action, -1, 1), action)
        return action

    return of_steps(as_logged, logged, steps, horizon)


def of_steps(
    act: Callable[[Obs], Any], spaces: Spaces, logs: Transition, horizon: int | None
) -> Estimate:
    """`logs` are whole episodes, end to end. Their `extras` flag the rows with a next state."""
    logs = _at_most(logs, MOST_STEPS)
    steps, limit = _with_time_limit(logs)
    returns = np.bincount(steps.episode, steps.reward)
    known = Estimate(False, episodes=len(returns), logged_return=returns.mean().item())
    try:
        if len(returns) < FEWEST_EPISODES:
            raise Unsupported(f"An interval needs {FEWEST_EPISODES} episodes, not {len(returns)}.")
        if (horizon := horizon or limit) and horizon > MOST_HORIZON:
            raise Unsupported(f"Episodes of over {MOST_HORIZON:,} steps are not estimated.")
        pairs = _pairs(act, spaces, logs, steps)
        fits, is_uncovered = _fits(pairs, spaces, steps, horizon or MOST_HORIZON)
        uncovered = _require_support(fits[-1], is_uncovered, steps, has_limit=horizon is not None)
        mean, reach = _mean_and_reach(fits)
        spread = max(np.ptp(returns), abs(mean - returns.mean()), 0.1 * abs(mean))
        if len(fits) > 1 and reach > MOST_REACH * spread:
            raise Unsupported(UNSETTLED)
    except Unsupported as reason:
        return dataclasses.replace(known, reason=str(reason))
    reach += (uncovered + ROUNDING) * max(np.abs(returns).max().item(), abs(mean))
    interval = mean - reach, mean + reach
    return dataclasses.replace(known, supported=True, mean=mean, interval=interval, horizon=horizon)


def _fits(pairs: Pairs, spaces: Spaces, steps: Steps, horizon: int) -> tuple[list[Fit], Any]:
    """One or several, and the asked pairs that the logs do not cover."""
    is_finite = spaces.discrete and all(isinstance(x.space, Choices) for x in spaces.leaves)
    emphasis, fits = np.ones(pairs.rows), []
    if table := features.tabular(pairs, is_finite):
        return [fitted_q.fit(steps, table[0], emphasis, horizon)], table[1]
    if not (groups := features.groups(pairs)):
        raise Unsupported("The logs hold none of the actions that the policy takes.")
    if len(groups) * (1 + pairs.obs.shape[1] + spaces.box_dims) > MOST_FEATURES:
        raise Unsupported(f"The policy takes {len(groups):,} different actions: too many.")
    cells = features.cells(pairs)
    for number in range(PASSES):
        fits.append(
            fitted_q.fit(steps, features.smooth(pairs, emphasis, number), emphasis, horizon)
        )
        # A single row's weight is mostly noise.
        visited = np.maximum(np.bincount(cells, fits[-1].weight) / np.bincount(cells), 0)[cells]
        emphasis = EVEN_SHARE + (1 - EVEN_SHARE) * visited / (visited.mean() or 1)
    return fits[1:], features.uncovered(pairs)


def _require_support(fit: Fit, is_uncovered: Any, steps: Steps, has_limit: bool) -> float:
    """Returns how often, in an episode, the policy takes an action that the logs do not cover."""
    rows, visited, length = len(steps.reward), np.maximum(fit.weight, 0), fit.running[:-1].sum()
    leads_there = (visited @ (is_uncovered[:rows] & steps.goes_on)) / (visited.sum() or 1)
    uncovered = float(is_uncovered[rows:].mean() + abs(length) * leads_there)
    is_stable = _is_stable(fit, steps)
    # An unstable fit says nothing of where the policy goes, so all logged states count alike.
    if (uncovered if is_stable else is_uncovered.mean()) > MOST_UNCOVERED:
        raise Unsupported(f"{NOT_COVERED} it takes actions that were never tried in such states.")
    if not is_stable:
        raise Unsupported(UNSETTLED)
    if fit.running[-1] > 0.01 and not has_limit:
        raise Unsupported(
            "The policy's episodes do not end, and the logs show no time limit. Give their length "
            "in eval.max_steps."
        )
    weight = np.bincount(steps.episode, visited)
    if (relied_on := weight.sum() ** 2 / (weight**2).sum()) < FEWEST_RELIED_ON:
        raise Unsupported(f"{NOT_COVERED} only about {relied_on:.0f} of their episodes show it.")
    return uncovered


def _is_stable(fit: Fit, steps: Steps) -> bool:
    """Whether its shares of episodes are nearly shares, and the rewards can give its return."""
    rewards = np.array([min(steps.reward.min(), 0), max(steps.reward.max(), 0)])
    low, high = 1.1 * fit.running[:-1].sum() * rewards
    return bool(fit.running.min() > -0.1 and fit.running.max() < 1.1 and low <= fit.mean <= high)


def _mean_and_reach(fits: list[Fit]) -> tuple[float, float]:
    """The interval reaches as far as sampling error, and on by as much as the fits differ."""
    means = np.array([fit.mean for fit in fits])
    squares = np.mean([fit.influence for fit in fits], axis=0) ** 2
    # Satterthwaite's count, which is low if a few episodes make most of the error.
    count = len(squares)
    effective = 3 * squares.sum() ** 2 / (squares**2).sum() if squares.any() else count
    error = np.sqrt(squares.sum() * count / (count - 1))
    reach = confidence.around(0, error, min(effective, count))[1]
    return means.mean().item(), float(reach + np.abs(means - means.mean()).max())


def _with_time_limit(logs: Transition) -> tuple[Steps, int | None]:
    """The limit is the longest episode's length, if many stop just there."""
    terminated, ends = np.asarray(logs.terminated), np.asarray(logs.terminated | logs.truncated)
    episode = np.cumsum(ends) - ends
    lengths = np.bincount(episode)
    is_longest = lengths == lengths.max()
    has_next = np.ones(len(ends), bool) if logs.extras is None else np.array(logs.extras)
    timed_out, limit = ~terminated[ends], None
    if (is_longest & timed_out).sum() > max(timed_out.sum() / 2, 1):
        limit = int(lengths.max())
    elif is_longest.mean() >= 0.2 and (is_longest & ~timed_out).sum() > 1:
        # An env that terminates at a fixed step need not show the time. The horizon stands for it.
        limit = int(lengths.max())
        has_next[np.flatnonzero(ends)[is_longest]] = False
    return Steps(episode, np.asarray(logs.reward, float), has_next, has_next & ~terminated), limit


def _pairs(act: Callable[[Obs], Any], spaces: Spaces, logs: Transition, steps: Steps) -> Pairs:
    # The policy is not asked about a terminal observation, whose answer would not count.
    following = jax.device_get(
        trees.select_rows(jax.numpy.asarray(steps.goes_on), logs.next_obs, logs.obs)
    )
    is_first = np.diff(steps.episode, prepend=-1) > 0
    asked = trees.each(
        lambda later, own: np.concatenate([later, own[is_first]]), following, logs.obs
    )
    actions = np.concatenate([logs.action, np.nan_to_num(act(asked), nan=-(2**20))])
    values = trees.each(lambda *parts: np.concatenate(parts), logs.obs.value, asked.value)

    def columns(space: Box | Choices, array: Any) -> Any:
        is_large = isinstance(space, Choices) and sum(space.sizes) > MOST_ENTRIES
        return array if is_large else inputs.flat(space, array)

    obs = np.hstack([columns(leaf.space, spaces.array(values, leaf)) for leaf in spaces.leaves])
    return Pairs(obs, *spaces.split(actions), len(steps.reward))


def _at_most(logs: Transition, most: int) -> Transition:
    """A random sample of whole episodes."""
    ends = np.asarray(logs.terminated | logs.truncated)
    if len(ends) <= most:
        return logs
    lengths = np.bincount(episode := np.cumsum(ends) - ends)
    order = np.random.default_rng(0).permutation(len(lengths))
    kept = np.isin(episode, order[: np.searchsorted(np.cumsum(lengths[order]), most) + 1])
    return trees.each(lambda leaf: leaf[kept], logs)


def _is_binned(spaces: Spaces) -> bool:
    return spaces.unshaped().box_dims != spaces.box_dims
