"""Checking an exported model against the agent's own `predict`, with onnxruntime."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from rlrun.actor import Deployed
from rlrun.addons.normalizer import ObsMoments
from rlrun.agent import Agent
from rlrun.core.errors import RunError
from rlrun.inference.onnx.graph import cannot_export
from rlrun.inference.onnx.model import acting_leaves, action_arrays, inputs_of, mixes_moves
from rlrun.inference.trained_agent import TrainedAgent
from rlrun.spaces.entities import resized
from rlrun.spaces.kinds import Choices, Continuous, Joint, Path, arrays_of, map_with_paths, nest
from rlrun.spaces.leaves import AGENTS, Leaf
from rlrun.spaces.sets import Set
from rlrun.spaces.signature import Spaces
from rlrun.spaces.team import Team

SAMPLES, MOST_ROWS = 256, 65
STEPS_WITH_MEMORY = 4
TOLERANCE = 1e-3
"""For a continuous action, as a share of half its range."""
NEAR_TIES = 0.01
"""The share of choices that may differ, since rounding can reorder two nearly equal values."""
OVERFLOWS = 0.1
"""The share of extreme observations on which an action may differ, since float32 overflows."""
LARGEST = 2.0**64
"""No integer is larger, and the square of a larger float is infinite in float32."""


def verify(model: bytes, trained: TrainedAgent, agent: Agent, deployed: Deployed) -> None:
    # Sets get another size than in training.
    sizes = {name: min(size + 1, MOST_ROWS) for name, size in agent.spaces.capacities.items()}
    spaces = resized(agent.spaces, sizes)
    random, episode = np.random.default_rng(0), trained.episode()
    ports, options = inputs_of(agent), onnxruntime.SessionOptions()
    paths = [leaf.path for leaf in acting_leaves(agent)]
    leaves = [leaf for leaf in spaces.leaves if leaf.path in paths]
    options.log_severity_level = 3
    if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
        onnxruntime.disable_telemetry_events()  # The caller may have imported it earlier.
    with _running():
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feed: dict[str, Any] = {
        port.name: np.zeros(
            (SAMPLES, *[x if isinstance(x, int) else 1 for x in port.shape]), port.dtype
        )
        for port in ports
    }
    # With columns, the normaliser's entries are not the observation's.
    statistics = deployed.obs_moments if spaces.columns is None else {}
    for extreme in [False] * (STEPS_WITH_MEMORY if agent.recurrence else 1) + [True]:
        arrays = [_observations(leaf, statistics, random, extreme) for leaf in leaves]
        by_path = {leaf.path: array for leaf, array in zip(leaves, arrays, strict=True)}
        for each in (each for each in spaces.sets if each.rows.path in by_path):
            _make_consistent(each, by_path, random)
        declared = spaces.with_action(spaces.masked_action, spaces.masked)
        mask: Any = _masks(declared, random) if spaces.masked else None
        feed |= zip(feed, arrays if mask is None else [*arrays, mask], strict=False)
        with _running():
            outputs = session.run(None, feed)
        read = map_with_paths(lambda path, part: part if path in paths else None, spaces.obs)
        obs = nest(read, lambda path, _, by_path=by_path: by_path[path])  # type: ignore[misc]
        mask = _by_agent(Team.of(spaces), mask) if spaces.agents else _as_given(spaces, mask)
        obs = obs[AGENTS] if spaces.agents else obs
        action = episode.predict(obs, mask)
        if agent.recurrence:
            feed["state"] = outputs.pop()
            episode.add_reward(reward := random.normal(size=SAMPLES).astype(np.float32))
            feed |= {"reward": reward} if agent.reads_reward else {}
        _require_alike(
            outputs[: -mixes_moves(agent) or None], action_arrays(spaces, action), spaces, extreme
        )


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its errors share no other base class.
        raise cannot_export(f"needs something that onnxruntime lacks: {error}") from None


def _require_alike(outputs: list[Any], actions: list[Any], spaces: Spaces, extreme: bool) -> None:
    columns = []
    declared = arrays_of(spaces.unshaped().action)
    for output, action, (_, box) in zip(outputs, actions, declared, strict=True):
        ours, theirs = (array.reshape(SAMPLES, -1).astype(float) for array in (output, action))
        slack = 0.0
        if isinstance(box, Continuous):
            radius = np.where(box.has_bounds(), np.subtract(box.high, box.low) / 2, 1)
            slack = TOLERANCE * radius + 1e-5 * np.abs(theirs)
        columns.append(~(np.abs(ours - theirs) <= slack))
    differs = np.hstack(columns)
    if extreme:
        is_alike = differs.mean(axis=0).max() <= OVERFLOWS
    else:
        is_alike = differs.mean() <= (NEAR_TIES if spaces.discrete_dims else 0)
    if not is_alike:
        raise RunError(
            f"The exported model and the agent differ on {differs.any(axis=1).sum()} of {SAMPLES} "
            "observations, so no file was written. Does its network mix the rows of a batch?"
        )


def _observations(
    leaf: Leaf, statistics: ObsMoments, random: np.random.Generator, extreme: bool
) -> NDArray[Any]:
    """Spread as in its training, if a normaliser kept that. `extreme`: over the whole dtype."""
    space, shape = leaf.space, (SAMPLES, *leaf.space.shape)
    if isinstance(space, Choices):
        return np.asarray(
            space.decode(random.integers(space.sizes, size=(SAMPLES, len(space.sizes))))
        )
    if space.dtype == "uint8":
        return random.integers(256, size=shape, dtype=np.uint8)
    if space.dtype == "bool":
        return random.integers(2, size=shape, dtype=np.int8)
    if extreme:
        limits = np.finfo(space.dtype) if "float" in space.dtype else np.iinfo(space.dtype)
        # Each row has its own order of magnitude.
        sizes = np.geomspace(1, min(float(limits.max), LARGEST), SAMPLES)
        values = (random.uniform(-1, 1, shape).T * sizes).T
    else:
        moments = statistics.get(leaf.name)
        mean, std = (moments.mean, np.sqrt(moments.variance)) if moments else (0, 1 / space.scale)
        values = random.normal(mean, std, shape)
    return np.asarray(np.abs(values) if space.dtype.startswith("u") else values).astype(space.dtype)


def _masks(spaces: Spaces, random: np.random.Generator) -> NDArray[np.bool_]:
    noise = np.where(spaces.choices, random.random((SAMPLES, *spaces.choices.shape)), -1)
    legal = (noise > 0.5) | (noise == noise.max(axis=-1, keepdims=True))
    if spaces.picked:  # The first row is always real.
        legal[..., 0] = True
    return np.asarray(legal[:, spaces.choices])


def _make_consistent(found: Set, arrays: dict[Path, Any], random: np.random.Generator) -> None:
    for mask in filter(None, (found.mask, found.edges_mask)):
        arrays[mask.path][:] = random.random(arrays[mask.path].shape) < 0.7
        arrays[mask.path][:, 0] = 1
    if found.links:
        links = arrays[found.links.path]
        links[:] = random.integers(found.capacity, size=links.shape)


def _by_agent(team: Team, mask: Any) -> dict[Any, Any]:
    """Each agent's part of a mask, which then counts in place of any within its observation."""
    if mask is None:
        return {}
    ends = np.cumsum([member.mask_size for member in team.members])
    parts = zip(team.names, team.members, np.split(mask, ends[:-1], axis=-1), strict=True)
    return {name: _as_given(member, part) for name, member, part in parts if part.size}


def _as_given(spaces: Spaces, mask: Any) -> Any:
    is_joint = isinstance(action := spaces.action, Joint)
    return mask.reshape(-1, *action.declared.sizes) if is_joint else mask  # type: ignore[union-attr]
