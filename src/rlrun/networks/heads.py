"""What a learner puts on top of a torso. Each network takes a batch of `Obs`."""

import math
from dataclasses import KW_ONLY, field
from typing import Any, cast

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from msgspec.structs import replace

from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.core.types import Action, Key, Obs, PyTree
from rlrun.networks import value_scale
from rlrun.networks.network import Network, as_network
from rlrun.networks.pointers import choice_outputs
from rlrun.networks.recurrent import ACTOR, CORE, CRITIC, Core, blank_memory, initial_carry
from rlrun.networks.sets import Rows, SetEncoder
from rlrun.networks.state import STATE_KEY, ModelState
from rlrun.ops.distributions import Categorical, Gaussian, SquashedGaussian, combined
from rlrun.protocols import Model
from rlrun.spaces.entities import is_among
from rlrun.spaces.kinds import Box, Parts, Path, map_with_paths
from rlrun.spaces.sets import resize
from rlrun.spaces.signature import Spaces

LOG_STD_RANGE = (-5.0, 2.0)

SETS = "rlrun_sets"
"""The name of the encoder of sets, and the key of its summary."""


class Head(nn.Module):
    """A Flax module made of a model's torso and a last layer. The base of the networks below.

    Attributes:
        model: Gives the torso and the dense layers.
        spaces: The env's spaces, which fix the shapes.
        normalize_value: Its outputs are values, which its last layer gives normalised.
        carry_name: With `model.memory`, which of the agent's carries is this network's.
    """

    model: Model
    spaces: Spaces
    _: KW_ONLY
    normalize_value: bool = False
    carry_name: str = ACTOR

    @nn.nowrap
    def init_params(self, key: Key, *inputs: Any) -> PyTree:
        """New params, with the model's state if it has any.

        Args:
            key: For the initial weights.
            *inputs: An example, with no batch axis, of each input after the observation.
        """
        obs, *more = trees.repeat((self.spaces.blank_obs(), *inputs), 1)
        if (model := as_network(self.model)).remembers:
            carry = {self.carry_name: initial_carry(model, 1)}
            obs = obs._replace(memory=blank_memory(model, self.spaces, carry, 1))
        variables = dict(self.init(key, obs, *more))
        params = variables.pop("params")
        if self.normalize_value:
            params = value_scale.with_moments(params)
        return {**params, STATE_KEY: ModelState(variables)} if variables else params

    @nn.nowrap
    def forward(
        self, params: PyTree, *inputs: Any, key: Key | None = None, train: bool = False
    ) -> Any:
        """The network's output. No state changes.

        Args:
            params: From `init_params`.
            *inputs: A batch of `Obs`, and of any further input.
            key: With one, noisy layers add their noise.
            train: Run in training mode, in which the state's collections are mutable. So a batch
                norm uses the statistics of this batch.
        """
        return self._result(params, self._apply_params(params, inputs, key, train)[0], train)

    @nn.nowrap
    def update_state(self, params: PyTree, *inputs: Any) -> PyTree:
        """`params`, with the model state updated by a training-mode pass over `inputs`."""
        if STATE_KEY not in params:
            return params
        return self.forward_and_update(params, *inputs)[1]

    @nn.nowrap
    def forward_and_update(self, params: PyTree, *inputs: Any) -> tuple[Any, PyTree]:
        """`forward` in training mode and `update_state`, in one pass."""
        outputs, collections = self._apply_params(params, inputs, None, train=True)
        state = {STATE_KEY: ModelState(collections)} if STATE_KEY in params else {}
        return self._result(params, outputs, train=True), {**params, **state}

    @nn.nowrap
    def _result(self, params: PyTree, outputs: Any, train: bool) -> Any:
        return value_scale.denormalize(params, outputs)

    @nn.nowrap
    def _apply_params(self, params: PyTree, inputs: Any, key: Key | None, train: bool) -> Any:
        weights = {name: entry for name, entry in params.items() if name != value_scale.KEY}
        state = weights.pop(STATE_KEY, ModelState({})).collections
        rngs = None if key is None else {"noise": key}
        mutable = list(state) if train else []
        return self.apply({"params": weights, **state}, *inputs, rngs=rngs, mutable=mutable)

    @nn.nowrap
    def embed(
        self, obs: Obs | list[Obs], *extra: Array | None, model: Model | None = None
    ) -> Array:
        """`[batch, features]`: the torso's output, with the model's memory if it has one.

        Args:
            obs: A batch of `Obs`, or a list of batches that are to pass as one.
            *extra: `[batch, n]`: a further input, such as a critic's action. It is not remembered.
            model: In place of this network's own.
        """
        return self.embed_with_rows(obs, *extra, model=model)[0]

    @nn.nowrap
    def embed_with_rows(
        self, obs: Obs | list[Obs], *extra: Array | None, model: Model | None = None
    ) -> tuple[Array, Rows]:
        """`embed`, and the features of each set's rows, for `choices`."""
        model = as_network(model or self.model)
        batches = obs if isinstance(obs, list) else [obs]
        if not model.remembers:
            value = trees.each(_joined, *(each.value for each in batches))
            spaces, (read,), rows = self.read([Obs(value)])
            return cast(Array, model.torso(spaces)(read.value, *extra)), rows
        spaces, batches, rows = self.read(batches)
        core = Core(model, spaces, self.carry_name, name=CORE)
        features = _joined(*(core(each)[0] for each in batches))
        parts = [features, *(part for part in extra if part is not None)]
        return model.trunk(jnp.concatenate(parts, axis=-1)), rows

    @nn.nowrap
    def read(self, batches: list[Obs]) -> tuple[Spaces, list[Obs], Rows]:
        """What a torso gets: a summary in place of the sets, and no key that is hidden from it."""
        model, spaces = as_network(self.model), self.spaces
        hidden = model.critic_only if self.carry_name == ACTOR else ()
        if not (spaces.sets or hidden):
            return spaces, batches, {}
        visible = _without(spaces, {x.path for x in spaces.leaves if is_among(x, hidden)})
        if not visible.sets:
            return visible, batches, {}
        encoder = SetEncoder(model, visible, name=SETS)
        plain = _without(visible, {leaf.path for leaf in visible.row_masks})

        def summarised(obs: Obs) -> tuple[Obs, Rows]:
            (summary, rows), memory = encoder(obs.value), obs.memory
            if memory and memory.history:
                memory = memory._replace(history=summarised(memory.history)[0])
            value = {leaf.name: obs.value[leaf.name] for leaf in plain.leaves}
            return obs._replace(value=value | {f"[{SETS!r}]": summary}, memory=memory), rows

        found, rows = zip(*map(summarised, batches), strict=True)
        parts = dict(plain.obs.items())  # type: ignore[union-attr]
        parts[SETS] = Box(found[0].value[f"[{SETS!r}]"].shape[1:])
        spaces = replace(plain, obs=Parts(tuple(parts.values()), tuple(parts)))
        return spaces, list(found), trees.each(_joined, *rows)

    @nn.nowrap
    def encoded(self, value: PyTree) -> Array:
        """The torso's output for a batch of `Obs.value`, with no memory."""
        spaces, (obs,), _ = self.read([Obs(value)])
        return cast(Array, self.model.torso(spaces)(obs.value))

    @nn.nowrap
    def layer(self, features: Array, shape: tuple[int, ...], name: str, gain: float = 1.0) -> Array:
        """A dense layer of the model's, from `features` to `[batch, *shape]`."""
        gain *= value_scale.INITIAL_GAIN if self.normalize_value else 1
        outputs: Array = self.model.head(math.prod(shape), name, gain)(features)
        return outputs.reshape(-1, *shape)

    @nn.nowrap
    def choices(
        self,
        features: Array,
        rows: Rows,
        obs: Obs,
        name: str,
        atoms: tuple[int, ...] = (),
        gain: float = 1.0,
    ) -> Array:
        """`[batch, dim, choice, *atoms]`: a last layer with an output for each choice."""
        spaces, (dims, width) = self.spaces, self.spaces.legal(obs).shape[-2:]
        is_joint = isinstance(self.model, Network) and any(len(dim) > 1 for dim in spaces.axes)
        if not (rows if spaces.picked else is_joint):
            return self.layer(features, (dims, width, *atoms), name, gain)

        def layer(inputs: Array, shape: tuple[int, ...], part: str) -> Array:
            return self.layer(inputs, shape, f"{name}_{part}", gain)

        return choice_outputs(layer, features, rows, spaces.axes, width, atoms)

    @nn.nowrap
    def categorical(
        self, features: Array, obs: Obs, rows: Rows | None = None
    ) -> Categorical | None:
        """A distribution over the legal choices of `obs`. None if the action has no choices."""
        if not self.spaces.discrete_dims:
            return None
        # Small first weights make the first policy nearly uniform.
        logits = self.choices(features, rows or {}, obs, "logits", gain=0.01)
        return Categorical.of(logits, self.spaces.legal(obs))


class QNetwork(Head):
    """From a batch of `Obs` to Q-values `[batch, dim, choice, *atoms]`.

    The padding of a dimension with fewer choices holds arbitrary values.

    Attributes:
        atoms: The shape of each choice's output, for a distribution of returns.
    """

    atoms: tuple[int, ...] = ()

    @nn.compact
    def __call__(self, obs: Obs) -> Array:
        model = as_network(self.model)
        if model.dueling and model.dueling_streams and model.hidden:
            features, rows = self.embed_with_rows(obs, model=model.before_streams())
            state_features, features = model.streams(features)
        else:
            features, rows = self.embed_with_rows(obs)
            state_features = features
        values = self.choices(features, rows, obs, "choices", self.atoms)
        if not model.dueling:
            return values
        # Wang et al. 2016, with one state value for all dimensions as in Tavakoli et al. 2018.
        real = resize(self.spaces.legal_in(obs.value, None), -1, values.shape[2])
        real = real.reshape(real.shape + (1,) * len(self.atoms))
        advantages = values - values.mean(axis=2, where=real, keepdims=True)
        return self.layer(state_features, (1, 1, *self.atoms), "state") + advantages


class PolicyNetwork(Head):
    """From a batch of `Obs` to a distribution with `sample`, `mode`, `log_prob` and `entropy`.

    Choices get a masked categorical, and a Box a Gaussian with one learnt vector as its spread.

    Attributes:
        initial_std: The Gaussian's first standard deviation, for actions scaled to [-1, 1].
    """

    initial_std: float = 1.0

    @nn.compact
    def __call__(self, obs: Obs) -> Any:
        (features, rows), dims, gaussian = self.embed_with_rows(obs), self.spaces.box_dims, None
        if dims:
            log_std = self.param("log_std", lambda _: jnp.full(dims, jnp.log(self.initial_std)))
            gaussian = Gaussian(self.layer(features, (dims,), "mean", 0.01), log_std)
        return combined(self.categorical(features, obs, rows), gaussian)


class SquashedPolicyNetwork(Head):
    """As `PolicyNetwork`, but a Box gets the tanh of a Gaussian with a spread for each state."""

    @nn.compact
    def __call__(self, obs: Obs) -> Any:
        (features, rows), squashed = self.embed_with_rows(obs), None
        if dims := self.spaces.box_dims:
            outputs = self.layer(features, (2, dims), "gaussian", 0.1)
            log_std = jnp.clip(outputs[:, 1], *LOG_STD_RANGE)
            squashed = SquashedGaussian(Gaussian(outputs[:, 0], log_std))
        return combined(self.categorical(features, obs, rows), squashed)


class ActionNetwork(Head):
    """From a batch of `Obs` to a deterministic action `[batch, dim]` in [-1, 1]."""

    @nn.compact
    def __call__(self, obs: Obs) -> Action:
        return jnp.tanh(self.layer(self.embed(obs), (self.spaces.action_dims,), "action", 0.1))


class ValueNetwork(Head):
    """From a batch of `Obs` to V(s) `[batch]` or, given continuous actions too, to Q(s, a)."""

    carry_name: str = field(default=CRITIC, kw_only=True)

    @nn.compact
    def __call__(self, obs: Obs, action: Action | None = None) -> Array:
        return self.layer(self.embed(obs, action), (), "value")


class CriticNetwork(ValueNetwork):
    """From a batch of `Obs` and the continuous dimensions of actions to Q-values.

    They are `[batch]` or, if the action has choices too, `[batch, dim, choice]` as in DQN.

    Attributes:
        atoms: The shape of each value, for a distribution of returns.
        bins: A value is the mean of a softmax over so many, which training mode gives in its place.
    """

    atoms: tuple[int, ...] = ()
    bins: int | None = None

    @nn.compact
    def __call__(self, obs: Obs, action: Action | None = None) -> Array:
        features, rows = self.embed_with_rows(obs, action if self.spaces.box else None)
        atoms = (self.bins,) if self.bins else self.atoms
        if self.spaces.discrete_dims:
            outputs = self.choices(
                features, rows, obs[0] if isinstance(obs, list) else obs, "value", atoms
            )
        else:
            outputs = self.layer(features, atoms, "value")
        return nn.softmax(outputs) if self.bins else outputs

    @nn.nowrap
    def _result(self, params: PyTree, outputs: Any, train: bool) -> Any:
        if not self.bins:
            return value_scale.denormalize(params, outputs)
        return outputs if train else value_scale.mean_of_bins(params, outputs)


class NextCarry(Head):
    """From a batch of `Obs` to the carry after each, with the params of any network above."""

    @nn.nowrap
    def of(self, params: PyTree, obs: Obs) -> PyTree:
        if CORE not in params:
            raise UsageError("model.memory needs networks that call self.embed(obs).")
        return self._apply_params(params, (obs,), None, train=False)[0]

    @nn.compact
    def __call__(self, obs: Obs) -> PyTree:
        spaces, (obs,), _ = self.read([obs])
        return Core(as_network(self.model), spaces, self.carry_name, name=CORE)(obs)[1]


def _without(spaces: Spaces, paths: set[Path]) -> Spaces:
    if not paths:
        return spaces
    obs = map_with_paths(lambda path, part: None if path in paths else part, spaces.obs)
    return replace(spaces, obs=obs or Parts((), ()))


def _joined(*batches: Array) -> Array:
    return batches[0] if len(batches) == 1 else jnp.concatenate(batches)
