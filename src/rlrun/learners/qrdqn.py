"""QR-DQN (Dabney et al. 2018): DQN with quantiles of the return. `algo=qrdqn`."""

from dataclasses import KW_ONLY, field

from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Positive
from rlrun.learners.c51 import Atoms
from rlrun.learners.dqn import DQNLearner, TDError
from rlrun.networks.heads import QNetwork
from rlrun.ops import losses


@component
class QRDQNLearner(DQNLearner):
    """Each head gives `atoms` quantiles, and an action's quantiles are the mean of its heads'.

    The TD target is DQN's, applied to each quantile.

    Attributes:
        atoms: The quantiles of each head.
        huber_delta: Where the loss turns linear.
    """

    _: KW_ONLY
    atoms: Atoms = 32
    huber_delta: Positive = 1.0
    td_error: TDError = field(default="joint", init=False)  # Cannot be set for QR-DQN.

    @property
    def network(self) -> QNetwork:
        return QNetwork(
            self.model, self.spaces, (self.atoms,), normalize_value=self.normalize_value
        )

    def expected_q(self, outputs: Array) -> Array:
        return outputs.mean(axis=-1)

    def td_loss(self, q: Array, target: Array) -> tuple[Array, Array]:
        loss = losses.quantile_huber_loss(q.mean(axis=1), target.mean(axis=1), self.huber_delta)
        return loss, loss
