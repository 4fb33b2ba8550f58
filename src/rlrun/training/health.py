"""The known ways in which a run fails to learn, each with what to try."""

import dataclasses
import math
from typing import Any

from rlrun.agent import Agent
from rlrun.config.overrides import as_text
from rlrun.config.schema import Config
from rlrun.core import info
from rlrun.core.text import number
from rlrun.inference.matches import EARLIER
from rlrun.runs import limits
from rlrun.runs.evidence import Chosen, Evidence, Returns
from rlrun.runs.result import Match, RunWarning
from rlrun.training.horizon import GAMMA, for_horizon, is_lengthened, per_unit_of_time

VALUE_MARGIN = 1.5
"""Values count as diverged at this multiple of the most that the rewards allow."""

LEAST_LR_SUM = 1e-3
"""Adam moves a weight by about the learning rate in an update, so by this sum in all."""

LEAST_KL = 1e-5
"""A healthy PPO update has a hundred times this."""

LAST_PART, CLEAR_GAIN = 0.3, 0.15
"""A run still improves if this last part of it has made this share of its gain on random play."""


@dataclasses.dataclass(frozen=True)
class Health:
    """Each check returns its message or None. Before a run's end, it waits for firmer evidence."""

    config: Config
    agent: Agent
    evidence: Evidence
    step: int
    is_complete: bool

    def warnings(self) -> list[RunWarning]:
        checks = (
            self.no_reward_seen,
            self.values_diverged,
            self.support_too_narrow,
            self.policy_not_moving,
            self.collapsed,
            self.no_better_than_random,
            self.constant_action,
            self.still_improving,
            self.loses_to_opponent,
            self.limit_not_met,
        )
        found = {check.__name__: check() for check in checks}
        return [RunWarning(code=code, message=text) for code, text in found.items() if text]

    def no_reward_seen(self) -> str | None:
        imitates = self.agent.buffer.gives in ("expert", "mixture")
        if imitates or self.evidence.has_seen_reward is not False or not self._is_past(0.5):
            return None
        return (
            f"Every reward in {self.step:,} steps of training was 0, so there is nothing to learn "
            "from. Check the env's reward. If it is only rare, reward progress too, or try "
            "addon=icm."
        )

    def values_diverged(self) -> str | None:
        latest, learner = self.evidence.latest, self.agent.learner
        value, reward = latest.get("q", latest.get("value")), self.evidence.largest_reward
        if value is None or not reward or not self._is_past(0.1):
            return None
        # A soft value holds an entropy bonus too.
        reward += latest.get("alpha", 0) * (abs(latest.get("entropy", 0)) + 1)
        if hasattr(learner, "alpha"):
            reward += float(learner.alpha) * math.log(
                max(self.agent.spaces.action.sizes, default=1)
            )
        if abs(value) <= VALUE_MARGIN * (most := reward * self._horizon()):
            return None
        ways = self._unit_free() or [self._scaled("lr", 0.1), self._shorter_horizon()]
        return (
            f"The values have diverged: they average {number(value)}, and the rewards seen allow "
            f"at most {number(most)} either way. Try {_either(ways)}."
        )

    def support_too_narrow(self) -> str | None:
        learner, latest = self.config.learner, self.evidence.latest
        rescaled = self.config.env.normalize_reward or self.config.env.clip_reward
        low: Any
        high: Any
        low, high = learner.get("v_min"), learner.get("v_max")
        if (low, high) == (None, None) or "length" not in latest:
            return None
        if rescaled or not self._is_past(0.1):
            return None
        # As if the reward came evenly, seen from the middle of an episode.
        steps = min(self._horizon(), max(latest["length"] / 2, 1))
        value = latest["return"] / latest["length"] * steps
        # An end that is not given follows the returns.
        low = min(value, high) if low is None else low
        high = max(value, low) if high is None else high
        if low - (high - low) / 2 <= value <= high + (high - low) / 2:
            return None
        return (
            f"Discounted returns are near {number(value)}, and the support only reaches from "
            f"{number(low)} to {number(high)}. Try learner.v_{'max' if value > high else 'min'}="
            f"{value + abs(value):.3g}, or algo=qrdqn, which needs no support."
        )

    def policy_not_moving(self) -> str | None:
        evidence, learner = self.evidence, self.config.learner
        updates = evidence.latest.get("updates", 0)
        if not self._is_past(0.25) or not (updates or self.is_complete):
            return None
        if not updates:
            return "No update was made. Lower train.warmup, or raise train.steps."
        has_rate = "lr" in evidence.latest or learner.get("lr") == 0
        if has_rate and evidence.lr_sum < LEAST_LR_SUM * self._progress:
            return (
                f"The policy is not moving: {updates:,.0f} updates at "
                f"learner.lr={learner.get('lr')} can hardly change it. Raise that, or train.steps."
            )
        # A single step on a batch is measured before it is taken, so its KL is always 0.
        has_kl = (
            "kl" in evidence.latest and learner.get("epochs", 1) * learner.get("minibatches", 1) > 1
        )
        if not has_kl or (kl := evidence.kl_sum / updates) >= LEAST_KL:
            return None
        return (
            f"The policy is not moving: an update's KL divergence averages {number(kl)}, where "
            f"0.001 to 0.03 is usual. Try {_either(self._unit_free() or [self._scaled('lr', 10)])}."
        )

    def collapsed(self) -> str | None:
        if self.evidence.is_game:
            found = ((name, side.collapsed()) for name, side in self._sides().items())
            return next((f"For {name} among random others: {x}" for name, x in found if x), None)
        if self.config.limits:  # Keeping them may cost most of the return.
            return None
        best, random = self.evidence.best, self.evidence.random
        # Early on, the greedy actions of a policy that is still nearly uniform jump about.
        if not (best and random and best.beats(random, errors=3) and self._is_past(0.5)):
            return None
        # A single dip in the course of training is common.
        recent = [self._final()] if self.is_complete else self.evidence.evaluations[-2:]
        halfway = (best.mean + random.mean) / 2
        if not all(each.mean < halfway and best.beats(each, errors=3) for each in recent):
            return None
        hint = "" if self.config.chooses else "eval --checkpoint best has the best model. "
        return (
            f"The return has collapsed from {number(best.mean)} to {number(recent[-1].mean)}. "
            f"{hint}Try {self._scaled('lr', 0.3)}."
        )

    def no_better_than_random(self) -> str | None:
        evidence, random = self.evidence, self.evidence.random
        if evidence.is_game:  # One side may have no way to do better.
            found = {name: side.no_better_than_random() for name, side in self._sides().items()}
            if not all(found.values()):
                return None
            name, message = next(iter(found.items()))
            return f"No side has learnt to beat random others. For {name}: {message}"
        # Random play is no yardstick if it earns its return by breaking a limit.
        if not (random and evidence.best and self._is_past(0.5)) or evidence.random_breaks_limits:
            return None
        score = self._final() if self.is_complete else evidence.best
        # Where luck decides most games, even perfect play gains little on random play.
        has_luck = self.agent.spaces.players and not self.config.eval.deterministic
        if score.beats(random, errors=1 if has_luck else 2):
            return None
        if evidence.training and score.std:
            # An evaluation of few episodes may be too noisy to show what training does show.
            training = Returns(evidence.training.mean, score.std, evidence.training.episodes)
            if training.beats(random) and not training.beats(score):
                return None
        ways = self._unit_free() or [self._longer(4), self._other_horizon()]
        return (
            f"The agent does no better than random play: {number(score.mean)} against "
            f"{number(random.mean)}. Try {_either(ways)}."
        )

    def constant_action(self) -> str | None:
        if not (self._chosen and (action := self._chosen.constant_action)):
            return None
        ways = [self._longer_horizon(), "more exploration", self._longer(4)]
        return (
            f"The agent always takes the same action ({action}), whatever it observes. Unless "
            f"that is the best policy, try {_either(ways)}."
        )

    def still_improving(self) -> str | None:
        """The last evaluation is the best, and the run's last part has gained much."""
        evidence, random, total = self.evidence, self.evidence.random, self.config.total_steps
        earlier = [each for step, each in evidence.records if step <= (1 - LAST_PART) * total]
        if self.step < total or not (random and earlier) or self.config.limits or evidence.is_game:
            return None
        (step, last), before = evidence.records[-1], earlier[-1]
        gain, whole = last.mean - before.mean, last.mean - random.mean
        if step < total or gain < CLEAR_GAIN * whole or not last.beats(before, errors=1):
            return None
        if not self._final().beats(random):
            return None
        return (
            f"The run was still improving: its last {LAST_PART:.0%} of steps took the return from "
            f"{number(before.mean)} to {number(last.mean)}. Resume it with {self._longer(2)}."
        )

    def loses_to_opponent(self) -> str | None:
        matches = self._chosen.opponents.items() if self._chosen else ()
        if not (lost := [name for name, match in matches if _is_lost(match)]):
            return None
        cause = " Self-play may be going round in circles." if EARLIER in lost else ""
        return (
            f"The model that is handed over loses to {' and to '.join(lost)}.{cause} Try "
            f"{self._longer(4)}, or more exploration."
        )

    def limit_not_met(self) -> str | None:
        found = self._chosen.limits.items() if self._chosen else ()
        if not (broken := [limits.describe(key, each) for key, each in found if not each["holds"]]):
            return None
        return (
            f"The model that is handed over does not keep its limits: {'; '.join(broken)}. Check "
            f"that some policy can, or try {self._longer(2)} or a larger lagrangian.margin."
        )

    @property
    def _chosen(self) -> Chosen | None:
        return self.evidence.chosen if self.is_complete else None

    def _final(self) -> Returns:
        return self._chosen.returns if self._chosen else self.evidence.evaluations[-1]

    def _sides(self) -> dict[str, "Health"]:
        sides = self.evidence.sides.items()
        return {name: dataclasses.replace(self, evidence=side) for name, side in sides}

    @property
    def _progress(self) -> float:
        """The share of the steps after the warm-up that have been taken."""
        total, warmup = self.config.total_steps, self.config.train.warmup
        return 1.0 if self.is_complete else (self.step - warmup) / max(total - warmup, 1)

    def _is_past(self, share: float) -> bool:
        return self._progress >= share

    @property
    def _gamma(self) -> float:
        """Of an average step."""
        return float(float(getattr(self.agent.learner, "gamma", 1)) ** self._duration)

    @property
    def _duration(self) -> float:
        latest = self.evidence.latest
        if not (key := self.agent.spaces.duration):
            return 1
        # While it is not known, no discount is assumed.
        return latest.get(info.SUM + key, 0) / latest.get("length", math.inf)

    def _as_set(self, gamma: float) -> float:
        return gamma if self._duration == 1 else per_unit_of_time(gamma, self._duration)

    def _horizon(self) -> float:
        """The most rewards that can count towards one value."""
        evidence, discounted = self.evidence, 1 / (1 - self._gamma) if self._gamma < 1 else math.inf
        if evidence.has_truncated and self._gamma < 1:  # Values reach beyond a time limit.
            return discounted
        mean_length = self.step / max(evidence.latest.get("episodes", 0), 1)
        return min(discounted, 2 * max(evidence.longest, mean_length))

    def _unit_free(self) -> list[str]:
        """The normalising that is turned off, as one thing to try."""
        spaces, config = self.agent.spaces, self.config
        has_numbers = any(self.agent.normalizer.is_vector(leaf) for leaf in spaces.leaves)
        keys = ["env.normalize_obs=auto"] if has_numbers and not config.env.normalize_obs else []
        if config.learner.get("normalize_value") is False and not config.env.normalize_reward:
            keys.append("learner.normalize_value=true")
        return [" ".join(keys)] if keys else []

    def _scaled(self, key: str, factor: float) -> str:
        value = self.config.learner.get(key)
        if isinstance(value, float):
            return f"learner.{key}={value * factor:.2g}"
        return f"a {'higher' if factor > 1 else 'lower'} learning rate"

    def _longer(self, factor: int) -> str:
        return f"train.steps={factor * self.config.train.steps}"

    def _other_horizon(self) -> str:
        if self.agent.spaces.players:
            return ""
        if is_lengthened(self.config):  # And with reason.
            return "algo=dqn env.action_bins=3" if self.agent.spaces.box else "rlrun tune"
        return self._longer_horizon() or self._shorter_horizon()

    def _longer_horizon(self) -> str:
        """If the discount hides most of an episode."""
        length = self.evidence.latest.get("length", 0 if self.config.train.offline else self.step)
        if "gamma" not in self.config.learner or (1 - self._gamma) * length < 2:
            return ""
        if (gamma := round(1 - max(1 / length, 0.001), 3)) <= self._gamma + 1e-6:
            return ""
        values = for_horizon(1 / (1 - gamma), self.config) | {GAMMA: self._as_set(gamma)}
        return f"{' '.join(map(as_text, values, values.values()))} if actions pay off much later"

    def _shorter_horizon(self) -> str:
        is_long = "gamma" in self.config.learner and self._duration and self._gamma > 0.95
        return f"{GAMMA}={self._as_set(0.9)}" if is_long else ""


def _is_lost(match: Match) -> bool:
    """Both are needed: a sound poker player may lose most hands, and all may be paid below 0."""
    return match["losses"] > match["wins"] and bool(match["interval"] and match["interval"][1] < 0)


def _either(ways: list[str]) -> str:
    return ", or ".join(filter(None, ways))
