"""The public names for writing your own model, policy, buffer, learner or add-on."""

from rlrun.buffers.ring import Ring
from rlrun.buffers.uniform import UniformReplay
from rlrun.core.clock import Step
from rlrun.core.fields import Count, Fraction, NonNegative, Positive
from rlrun.core.trees import at_time, join_time
from rlrun.core.types import Batch, Decision, Feedback, LearnerState, Obs, Transition
from rlrun.learners.dqn import DQNLearner
from rlrun.learners.idqn import IDQNLearner
from rlrun.learners.mappo import TeamPPOLearner
from rlrun.learners.off_policy import NStepTransition
from rlrun.learners.optimizer import GradientLearner
from rlrun.learners.ppo import Minibatch, PPOLearner
from rlrun.learners.qmix import QMIXLearner
from rlrun.learners.sac import SACLearner
from rlrun.learners.td3 import TD3Learner
from rlrun.networks.heads import Head, PolicyNetwork, QNetwork, ValueNetwork
from rlrun.networks.inputs import flatten
from rlrun.networks.network import Network
from rlrun.ops.choices import explore, gather, greedy, mask_logits
from rlrun.policies.eps_greedy import EpsGreedy
from rlrun.protocols import Addon, Buffer, JaxEnv, Learner, Model, Policy
from rlrun.runs.loggers import LoggedRun, Logger

__all__ = [
    "Addon",
    "Batch",
    "Buffer",
    "Count",
    "DQNLearner",
    "Decision",
    "EpsGreedy",
    "Feedback",
    "Fraction",
    "GradientLearner",
    "Head",
    "IDQNLearner",
    "JaxEnv",
    "Learner",
    "LearnerState",
    "LoggedRun",
    "Logger",
    "Minibatch",
    "Model",
    "NStepTransition",
    "Network",
    "NonNegative",
    "Obs",
    "PPOLearner",
    "Policy",
    "PolicyNetwork",
    "Positive",
    "QMIXLearner",
    "QNetwork",
    "Ring",
    "SACLearner",
    "Step",
    "TD3Learner",
    "TeamPPOLearner",
    "Transition",
    "UniformReplay",
    "ValueNetwork",
    "at_time",
    "explore",
    "flatten",
    "gather",
    "greedy",
    "join_time",
    "mask_logits",
]
