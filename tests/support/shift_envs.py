"""Teams whose agents come and go, are paid unlike, or play against each other."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import rlrun
from rlrun.spaces.kinds import Choices

NAMES = ("temp", "staff")
PAY = 5


class Errand(ParallelEnv):
    """`temp` leaves after step 0, and is paid 5 at the step `paid_at` if it then chose 1.

    It is `away` until the step `back`, `terminated` or `truncated`. `staff` stays for `length`
    steps and earns nothing. Both see the time, so the first observation looks like a blank.
    """

    possible_agents = NAMES

    def __init__(self, how="away", back=3, paid_at=3, length=4):
        self.how, self.back, self.paid_at, self.length = how, back, paid_at, length

    def observation_space(self, agent):
        return spaces.Discrete(self.length + 1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, list(NAMES)
        return dict.fromkeys(NAMES, 0), {}

    def step(self, actions):
        assert list(actions) == self.agents
        if self.time == 0:
            self.owed = PAY * int(actions["temp"])
        rewards = {"temp": self.owed * (self.time == self.paid_at)}
        self.time += 1
        flags = {"terminated": dict.fromkeys(actions, self.time == self.length), "truncated": {}}
        if self.time == 1 and self.how in flags:
            flags[self.how]["temp"] = True
        staying = NAMES if self.how == "away" and self.time >= self.back else NAMES[1:]
        self.agents = list(staying) if self.time < self.length else []
        return dict.fromkeys([*actions, *self.agents], self.time), rewards, *flags.values(), {}


@rlrun.component
class JaxErrand:
    """`Errand`, but for `truncated`."""

    how: str = "away"
    back: int = 3
    paid_at: int = 3
    length: int = 4

    max_episode_steps = None

    @property
    def spaces(self):
        own = rlrun.Spaces(Choices.of(self.length + 1), Choices.of(2))
        return rlrun.Spaces.of_team(dict.fromkeys(NAMES, own))

    def reset(self, key):
        return (jnp.int32(0), jnp.int32(0)), dict.fromkeys(NAMES, jnp.int32(0))

    def step(self, state, actions, key):
        time, owed = state
        owed, over = jnp.where(time == 0, PAY * actions["temp"], owed), time + 1 == self.length
        return (time + 1, owed), rlrun.Outcome(
            dict.fromkeys(NAMES, time + 1),
            {"temp": owed * (time == self.paid_at), "staff": 0},
            {"temp": over | (self.how == "terminated"), "staff": over},
            jnp.bool(False),
        )

    def alive(self, state):
        return {"temp": (state[0] == 0) | (state[0] >= self.back), "staff": True}


@rlrun.component
class Wages:
    """Each agent earns its wage for repeating its own cue, once."""

    temp: float = 1.0
    staff: float = 1000.0

    max_episode_steps = None
    spaces = rlrun.Spaces.of_team(dict.fromkeys(NAMES, rlrun.Spaces(Choices.of(4), Choices.of(4))))

    def reset(self, key):
        cues = dict(zip(NAMES, jax.random.randint(key, (2,), 0, 4), strict=True))
        return cues, cues

    def step(self, cues, actions, key):
        rewards = {name: getattr(self, name) * (actions[name] == cues[name]) for name in NAMES}
        return cues, rlrun.Outcome(cues, rewards, jnp.bool(True), jnp.bool(False))


class Latecomer(ParallelEnv):
    """`temp` joins at the step `joins` for two steps, and may only choose 2.

    Args:
        masks: Where its mask is: in `info`, or in an observation that is `declared` so or is not.
        state: What `state()` gives, with no `state_space`.
    """

    possible_agents = NAMES

    def __init__(self, masks=None, joins=7, state=None):
        self.masks, self.joins, self.kind_of_state = masks, joins, state

    def observation_space(self, agent):
        if agent == "temp" and self.masks == "declared":
            return spaces.Dict(observation=spaces.Discrete(2), action_mask=spaces.MultiBinary(3))
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.show()

    def step(self, actions):
        assert not self.masks or actions.get("temp", 2) == 2
        self.time += 1
        (seen, infos), over = self.show(), self.time == self.joins + 2
        return seen, dict.fromkeys(actions, 1), {}, dict.fromkeys(actions, over), infos

    def show(self):
        self.agents = list(NAMES if self.time >= self.joins else NAMES[1:])
        seen, mask = dict.fromkeys(self.agents, 1), {"action_mask": np.int8([0, 0, 1])}
        if "temp" in seen and self.masks in ("declared", "undeclared"):
            seen["temp"] = {"observation": 1, **mask}
        return seen, {"temp": mask} if "temp" in seen and self.masks == "info" else {}

    def state(self):
        return {
            None: None,
            "dict": {"time": self.time, "at": {name: [1.0, 2.0] for name in self.agents}},
            "tuple": (np.ones((2, 2)), self.time, [True]),
            "text": {"weather": "rain"},
            "growing": [0.0] * len(self.agents),
        }[self.kind_of_state]


class Quiz(ParallelEnv):
    """Each agent wins 1 from the other for repeating its own cue, once."""

    possible_agents = NAMES

    def observation_space(self, agent):
        return spaces.Discrete(4)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(NAMES)
        self.cues = dict(zip(NAMES, np.random.default_rng(seed).integers(4, size=2), strict=True))
        return self.cues, {}

    def step(self, actions):
        temp, staff = (int(actions[name] == self.cues[name]) for name in NAMES)
        rewards, self.agents = {"temp": temp - staff, "staff": staff - temp}, []
        return self.cues, rewards, dict.fromkeys(NAMES, True), {}, {}


@rlrun.component
class JaxQuiz(Wages):
    def step(self, cues, actions, key):
        cues, outcome = Wages(1.0, 1.0).step(cues, actions, key)
        lead = outcome.reward["temp"] - outcome.reward["staff"]
        return cues, outcome._replace(reward={"temp": lead, "staff": -lead})
