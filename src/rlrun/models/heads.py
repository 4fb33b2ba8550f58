"""What a learner puts on top of a torso."""

import flax.linen as nn
from jax import Array

from rlrun.core.protocols import Model
from rlrun.core.signature import Spaces
from rlrun.core.types import PyTree


class QNetwork(nn.Module):
    """`[batch, dim, choice]` values. The padding holds numbers without meaning."""

    model: Model
    spaces: Spaces

    @nn.compact
    def __call__(self, value: PyTree) -> Array:
        choices = self.spaces.choices
        features = self.model.torso(self.spaces)(value)
        values: Array = self.model.head(choices.size, "choices")(features)
        values = values.reshape(-1, *choices.shape)
        if not getattr(self.model, "dueling", False):
            return values
        # Wang et al. 2016, with one state value for all dimensions as in Tavakoli et al. 2018.
        state_value: Array = self.model.head(1, "state")(features)
        return state_value[..., None] + values - values.mean(axis=-1, where=choices, keepdims=True)
