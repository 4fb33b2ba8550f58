"""A policy's return from logs alone, or the reason why they cannot tell."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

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
MOST_STEPS, MOST_HORIZON, MOST_ENTRIES, MOST_FEATURES = 100_000, 2000, 256, 1000

MOST_UNCOVERED = 0.05
"""How often, in an episode, the policy may take an action that the logs do not cover."""

CENTRES = (240, 80)
"""Two sets of smooth features. The interval spans both, and so part of their own error."""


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
        fits = _fits(_pairs(act, spaces, logs, steps), spaces, steps, horizon)
    except Unsupported as reason:
        return dataclasses.replace(known, reason=str(reason))
    ends = [end for fit in fits for end in _interval(fit, returns)]
    return dataclasses.replace(
        known, supported=True, mean=fits[0].mean, interval=(min(ends), max(ends)), horizon=horizon
    )


def _fits(pairs: Pairs, spaces: Spaces, steps: Steps, horizon: int | None) -> list[Fit]:
    is_finite = spaces.discrete and all(isinstance(x.space, Choices) for x in spaces.leaves)
    makers: list[Callable[[], Any]]
    if table := features.tabular(pairs, is_finite):
        makers, is_uncovered = [lambda: table[0]], table[1]
    else:
        if not (groups := features.groups(pairs)):
            raise Unsupported("The logs hold none of the actions that the policy takes.")
        if len(groups) * (1 + pairs.obs.shape[1] + spaces.box_dims) > MOST_FEATURES:
            raise Unsupported(f"The policy takes {len(groups):,} different actions: too many.")
        makers = [functools.partial(features.smooth, pairs, centres) for centres in CENTRES]
        is_uncovered = features.uncovered(pairs, CENTRES[-1])
    fits = []
    for make in makers:
        found = make()
        logged, asked = found[: pairs.rows], found[pairs.rows :]
        fits.append(fitted_q.fit(steps, logged, asked, is_uncovered, horizon or MOST_HORIZON))
        _require_support(fits[-1], is_uncovered, steps, has_limit=horizon is not None)
    return fits


def _require_support(fit: Fit, is_uncovered: Any, steps: Steps, has_limit: bool) -> None:
    length, rewards = fit.running[:-1].sum(), (steps.reward.min(), steps.reward.max())
    slack = 0.1 * length * (np.ptp(rewards) + 1e-3 * np.abs(rewards).max())
    is_stable = fit.running.min() > -0.1 and fit.running.max() < 1.1
    is_possible = (
        length * min(rewards[0], 0) - slack <= fit.mean <= length * max(rewards[1], 0) + slack
    )
    if abs(fit.uncovered) > MOST_UNCOVERED:
        raise Unsupported(
            "The logs do not cover what the policy would do: in "
            f"{is_uncovered[np.append(steps.goes_on, np.ones(len(fit.weight), bool))].mean():.1%} "
            "of the logged states it takes an action that was never tried in such a state."
        )
    if not (is_stable and is_possible):
        raise Unsupported(
            "The logs do not cover what the policy would do: it heads for states of which they "
            "hold too little, and the fitted values do not settle."
        )
    if fit.running[-1] > 0.01 and not has_limit:
        raise Unsupported(
            "The policy's episodes do not end, and the logs show no time limit. Give their length "
            "in eval.max_steps."
        )
    if (relied_on := fit.weight.sum() ** 2 / (fit.weight**2).sum()) < FEWEST_RELIED_ON:
        raise Unsupported(
            f"The logs hardly cover what the policy would do: about {relied_on:.0f} of their "
            "episodes show it."
        )


def _interval(fit: Fit, returns: NDArray[Any]) -> confidence.Interval:
    squares, count = fit.influence**2, len(returns)
    # Satterthwaite's count, which is low if a few episodes make most of the error.
    effective = 3 * squares.sum() ** 2 / (squares**2).sum() if squares.any() else count
    error = np.sqrt(squares.sum() * count / (count - 1))
    low, high = confidence.around(fit.mean, error, min(effective, count))
    unknown = abs(fit.uncovered) * max(np.abs(returns).max(), abs(fit.mean))
    rounding = 1e-4 * np.abs(returns).max()
    return float(low - unknown - rounding), float(high + unknown + rounding)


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
