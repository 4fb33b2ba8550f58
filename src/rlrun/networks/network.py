"""The default model: an encoder for each array of the observation, any memory, and a trunk.

The encoders and the trunk together are the torso. A learner puts its heads on top of that.
"""

from dataclasses import KW_ONLY, replace
from typing import Annotated, Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Count
from rlrun.core.types import PyTree
from rlrun.networks import inputs
from rlrun.networks.batch_norm import BatchRenorm
from rlrun.networks.cells import Cell, cell_class
from rlrun.networks.kernels.convolution import convolve
from rlrun.networks.kernels.dense import dense
from rlrun.networks.noisy import NoisyDense
from rlrun.protocols import Model
from rlrun.spaces.kinds import Box
from rlrun.spaces.leaves import Leaf
from rlrun.spaces.signature import Spaces

ConvLayer = tuple[Count, Count, Count]
"""Channels, kernel size and stride."""

Widths = Annotated[tuple[Count, ...], Meta(max_length=1000)]

BLOCK_EXPANSION = 4
"""How many times wider a residual block is inside."""

# Mnih et al. 2015, which needs 36 pixels a side; and for smaller images Young and Tian 2019.
LARGE_IMAGE_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
SMALL_IMAGE_LAYERS = ((16, 3, 1),)


@component
class Network:
    """The default model: a CNN for each image in the observation, then an MLP over all its parts.

    Attributes:
        images: `auto` convolves any images, `convolve` requires one, `flatten` makes them vectors.
        conv: The channels, kernel size and stride of each convolution. None: DQN's three layers,
            or a single layer for an image under 36 pixels a side.
        hidden: The widths of the MLP's layers.
        activation: The activation after each layer.
        init: The weight initialisation.
        layer_norm: Apply layer normalisation before each activation.
        dueling: Give a Q-network a dueling head.
        noisy: Use noisy dense layers (Fortunato et al. 2018).
        dueling_streams: Give each half of a dueling head its own last hidden layer.
        memory: `none`, `gru`, `lstm`, or a subclass of Flax's `RNNCellBase`. The cell lies between
            the convolutions and the MLP, which reads the observation and the cell's output.
        memory_size: The cell's width.
        previous_action: The cell also reads the previous action.
        previous_reward: The cell also reads the previous reward, which a loaded agent must be told.
        share: Agents of a team with equal spaces share a network, which is told who acts.
        batch_norm: Apply batch renormalisation to the MLP's input and after each of its layers.
            `before`: in a plain MLP it comes before each activation, and not after it.
        residual: Make each of `hidden` a residual block with layer norm (Lee et al. 2025).
        sets: How a set's row learns of the others: by their mean and maximum, or by attention too.
        set_size: The features of each row of a set, and of a graph's messages.
        set_layers: How often the rows learn of one another, and so how far messages go in a graph.
        critic_only: Keys of the observation that the network that acts does not read.
    """

    images: Literal["auto", "convolve", "flatten"] = "auto"
    conv: tuple[ConvLayer, ...] | None = None
    hidden: Widths = (256,)
    activation: Literal["relu", "tanh", "elu", "gelu", "silu", "leaky_relu"] = "relu"
    init: Literal["lecun", "orthogonal"] = "lecun"
    layer_norm: bool = False
    dueling: bool = False
    noisy: bool = False
    _: KW_ONLY
    dueling_streams: bool = True
    memory: Cell = "none"
    memory_size: Count = 64
    previous_action: bool = True
    previous_reward: bool = False
    share: bool = True
    batch_norm: bool | Literal["before"] = False
    residual: bool = False
    sets: Literal["pool", "attention"] = "pool"
    set_size: Count = 32
    set_layers: Annotated[int, Meta(ge=0, le=100)] = 2
    critic_only: tuple[str, ...] = ()

    def torso(self, spaces: Spaces) -> nn.Module:
        """The module from a batch of `Obs.value` of these `spaces` to `[batch, features]`."""
        if self.images == "convolve" and not any(map(self.convolves, spaces.leaves)):
            raise UsageError(f"model=cnn needs an image, but observes {spaces.obs}. Use model=mlp.")
        return Torso(self, spaces)

    def head(self, width: int, name: str, gain: float = 1.0) -> nn.Module:
        """A dense layer called `name`, with `width` outputs. `gain` scales its first weights."""
        if self.noisy:
            return NoisyDense(width, self.initializer(gain), name=name)
        return nn.Dense(width, kernel_init=self.initializer(gain), dot_general=dense, name=name)

    def encode(self, leaf: Leaf, batch: Array) -> Array:
        """Within a network, `[batch, features]` for one array of the observation."""
        if not (isinstance(leaf.space, Box) and self.convolves(leaf)):
            return inputs.flat(leaf.space, batch)
        pixels = inputs.image(leaf.space, batch)
        default = LARGE_IMAGE_LAYERS if min(pixels.shape[1:3]) >= 36 else SMALL_IMAGE_LAYERS
        options = {"kernel_init": self.initializer(2**0.5), "conv_general_dilated": convolve}
        for channels, kernel, stride in self.conv or default:
            if kernel > min(pixels.shape[1:3]):
                raise UsageError(f"model.conv shrinks the image {leaf.space} to nothing.")
            layer = nn.Conv(channels, (kernel, kernel), stride, "VALID", **options)  # type: ignore[arg-type]
            pixels = self._activate(layer(pixels))
        return pixels.reshape(len(pixels), -1)

    def encoder(self, spaces: Spaces) -> nn.Module:
        """The torso up to its trunk, for a memory to read. A subclass's own torso stays whole."""
        return (self if self._has_own_torso else replace(self, hidden=())).torso(spaces)

    def trunk(self, features: Array) -> Array:
        """Within a network, the layers that `encoder` leaves out, or one after an own torso."""
        return self._mlp(features, self.hidden[-1:] if self._has_own_torso else self.hidden)

    def before_streams(self) -> "Network":
        """The model of what dueling streams share. An own or a residual torso stays whole."""
        is_whole = self._has_own_torso or self.residual
        return self if is_whole else replace(self, hidden=self.hidden[:-1])

    def streams(self, features: Array) -> tuple[Array, Array]:
        """Within a Q-network, the features for its state value and for its advantages."""
        state, advantages = (
            self._activate(self.head(self.hidden[-1], f"{name}_hidden", 2**0.5)(features))
            for name in ("state", "choices")
        )
        return state, advantages

    def initializer(self, gain: float) -> nn.initializers.Initializer:
        """The weight initialiser that `init` names, scaled by `gain`. `lecun` caps that at 1."""
        if self.init == "orthogonal":
            return nn.initializers.orthogonal(gain)
        return nn.initializers.variance_scaling(min(gain, 1) ** 2, "fan_in", "truncated_normal")

    def convolves(self, leaf: Leaf) -> bool:
        """Whether `leaf`, one array of the observation, goes through the convolutions."""
        if self.images == "flatten" or not (isinstance(leaf.space, Box) and leaf.space.is_image):
            return False
        # Such as a stack of tables with two rows, which the default kernel does not fit.
        return bool(self.conv) or min(inputs.sides(leaf.space)) >= SMALL_IMAGE_LAYERS[0][1]

    @property
    def remembers(self) -> bool:
        return cell_class(self.memory) is not None

    @property
    def _has_own_torso(self) -> bool:
        return type(self).torso is not Network.torso

    def _mlp(self, features: Array, widths: tuple[int, ...]) -> Array:
        """The hidden layers, plain or residual. Call it within a Flax module."""
        if not widths:
            return features
        if self.batch_norm == "before" and not self.residual:
            features = self._batch_norm(features)
            for index, width in enumerate(widths):
                linear = self.head(width, f"hidden_{index}", 2**0.5)(features)
                features = self._activate(self._batch_norm(linear))
            return features
        layer = self._residual_block if self.residual else self._dense_layer
        for index, width in enumerate(widths):
            features = layer(self._batch_norm(features), width, f"hidden_{index}")
        return self._batch_norm(nn.LayerNorm()(features) if self.residual else features)

    def _dense_layer(self, features: Array, width: int, name: str) -> Array:
        return self._activate(self.head(width, name, 2**0.5)(features))

    def _residual_block(self, features: Array, width: int, name: str) -> Array:
        """x + MLP(LayerNorm(x)), after a linear map of x if it has another width."""
        if features.shape[-1] != width:
            features = self.head(width, f"{name}_input")(features)
        wide = self.head(BLOCK_EXPANSION * width, f"{name}_wide", 2**0.5)(nn.LayerNorm()(features))
        return jnp.asarray(features + self.head(width, name)(getattr(nn, self.activation)(wide)))

    def _batch_norm(self, features: Array) -> Array:
        return BatchRenorm()(features) if self.batch_norm else features

    def _activate(self, features: Array) -> Array:
        """The layer norm, if there is one, and the activation. Call it within a Flax module."""
        if self.layer_norm:
            features = nn.LayerNorm()(features)
        return jnp.asarray(getattr(nn, self.activation)(features))


class Torso(nn.Module):
    model: Network
    spaces: Spaces

    @nn.compact
    def __call__(self, value: PyTree, extra: Array | None = None) -> Array:
        model, spaces = self.model, self.spaces
        parts = [model.encode(leaf, spaces.array(value, leaf)) for leaf in spaces.leaves]
        features = jnp.concatenate(parts if extra is None else [*parts, extra], axis=-1)
        return model._mlp(features, model.hidden)


@component
class _OwnLayers(Network):
    _: KW_ONLY
    own: Model

    def torso(self, spaces: Spaces) -> nn.Module:
        return self.own.torso(spaces)

    def head(self, width: int, name: str, gain: float = 1.0) -> nn.Module:
        return self.own.head(width, name, gain)


def as_network(model: Model) -> Network:
    """Any model, with the defaults of `Network` for all but its torso and its heads."""
    if isinstance(model, Network):
        return model
    return _OwnLayers(own=model, hidden=(), dueling=getattr(model, "dueling", False))
