"""The public names for writing your own model, policy, buffer, learner or add-on."""

from rlrun.buffers.ring import Ring
from rlrun.buffers.uniform import UniformReplay
from rlrun.core.clock import Step
from rlrun.core.fields import Count, NonNegative, Positive, Share
from rlrun.core.protocols import Addon, Buffer, JaxEnv, Learner, Model, Policy
from rlrun.core.types import Batch, Decision, Feedback, LearnerState, Obs, Transition
from rlrun.learners.bootstrap import Jump
from rlrun.learners.optimizer import AdamLearner
from rlrun.learners.q import QLearner, ValueLearner
from rlrun.models.heads import PolicyNetwork, QNetwork, ValueNetwork
from rlrun.models.inputs import flatten
from rlrun.ops.choices import chosen, explore, greedy, hide_illegal
from rlrun.policies.eps_greedy import EpsGreedy

__all__ = [
    "AdamLearner",
    "Addon",
    "Batch",
    "Buffer",
    "Count",
    "Decision",
    "EpsGreedy",
    "Feedback",
    "JaxEnv",
    "Jump",
    "Learner",
    "LearnerState",
    "Model",
    "NonNegative",
    "Obs",
    "Policy",
    "PolicyNetwork",
    "Positive",
    "QLearner",
    "QNetwork",
    "Ring",
    "Share",
    "Step",
    "Transition",
    "UniformReplay",
    "ValueLearner",
    "ValueNetwork",
    "chosen",
    "explore",
    "flatten",
    "greedy",
    "hide_illegal",
]
