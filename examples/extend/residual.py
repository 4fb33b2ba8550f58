"""A model: a residual MLP."""

import flax.linen as nn

import rlrun
from rlrun import parts


@rlrun.component
class Residual:
    width: parts.Count = 64
    blocks: parts.Count = 1

    def torso(self, spaces):
        return Torso(self, spaces)

    def head(self, width, name, gain=1.0):
        init = nn.initializers.variance_scaling(gain**2, "fan_in", "truncated_normal")
        return nn.Dense(width, kernel_init=init, name=name)


class Torso(nn.Module):
    config: Residual
    spaces: rlrun.Spaces

    @nn.compact
    def __call__(self, value, extra=None):
        width = self.config.width
        features = nn.Dense(width)(parts.flatten(self.spaces, value, extra))
        for _ in range(self.config.blocks):
            features += nn.Dense(width)(nn.relu(nn.Dense(width)(nn.LayerNorm()(features))))
        return features
