"""From the NumPy records that Python envs write to the agent's types."""

from typing import Any

import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.core.packing import Layout
from rlrun.core.types import AgentOutcomes, Obs, Outcome
from rlrun.envs.python.vector import Records, record_type
from rlrun.spaces.signature import Spaces


def read_obs(spaces: Spaces, records: Records, field: str = "obs") -> Obs:
    obs = records[field]
    value = spaces.build(lambda leaf: obs[f"value{leaf.name}"].copy())
    player = obs["player"].copy() if spaces.players else None
    return Obs(value, obs["mask"].copy() if spaces.masked else None, player=player)


def read_outcome(spaces: Spaces, records: Records) -> Outcome:
    scalars: dict[str, Any] = {
        name: records[name].copy() for name in ("reward", "terminated", "truncated")
    }
    if spaces.agents or spaces.players:
        reward, terminated, truncated = records["agents"].swapaxes(0, 1)
        scalars["agents"] = AgentOutcomes(reward.copy(), terminated > 0, truncated > 0)
    optional = {
        "costs": spaces.costs,
        "duration": spaces.duration,
        "is_reset": spaces.has_reset_steps,
    }
    scalars |= {name: records[name].copy() for name, is_there in optional.items() if is_there}
    return Outcome(read_obs(spaces, records, "next_obs"), **scalars)


def as_bytes(records: Records) -> NDArray[np.uint8]:
    """`[env, byte]`: a view, valid until the next step."""
    return records.view(np.uint8).reshape(len(records), -1)


def read_bytes(spaces: Spaces, rows: Array) -> tuple[Outcome, Obs]:
    """Within a compiled program, the outcome and the next observation from `as_bytes`."""
    records = Layout.of_records(record_type(spaces)).unpack({"uint8": rows})
    return read_outcome(spaces, records), read_obs(spaces, records)
