"""Data parallelism: with `devices=N`, these tell XLA how one run's arrays lie on the devices.

They change no value, and do nothing in a run on one device.
"""

from typing import TypeVar

import jax
from jax.sharding import PartitionSpec

T = TypeVar("T")

DATA_AXIS = "data"


def shard(tree: T) -> T:
    """Split the leading axis of every array among the devices."""
    return _constrain(tree, PartitionSpec(DATA_AXIS))


def replicate(tree: T) -> T:
    """Give each device the whole of every array."""
    return _constrain(tree, PartitionSpec())


def _constrain(tree: T, spec: PartitionSpec) -> T:
    if DATA_AXIS not in jax.sharding.get_abstract_mesh().axis_names:
        return tree
    constrained: T = jax.lax.with_sharding_constraint(tree, spec)
    return constrained
