"""Random job shops (Taillard 1993): each job visits every machine once, in an order of its own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Choices, Parts
from rlrun.spaces.signature import Spaces

LONGEST = 99

FEATURES = (
    *("time", "wait", "work_left", "operations_left", "work_done", "idle"),
    *("machine_load", "rivals", "job_slack", "machine_slack", "next_time", "next_load"),
)
"""Of each job and its next operation. `wait` is how much later than the earliest it can start."""


class Shop(NamedTuple):
    routes: Array
    times: Array
    """Both `[job, operation]`."""
    done: Array
    job_free: Array
    machine_free: Array
    paid: Array

    def next_of(self, table: Array, ahead: int = 0) -> Array:
        is_next = jnp.arange(table.shape[1]) == self.done[:, None] + ahead
        return jnp.where(is_next, table, 0).sum(axis=1)

    @property
    def times_left(self) -> Array:
        return jnp.where(jnp.arange(self.times.shape[1]) >= self.done[:, None], self.times, 0)

    @property
    def loads(self) -> Array:
        is_on = self.routes[..., None] == jnp.arange(self.routes.shape[1])
        return (is_on * self.times_left[..., None]).sum(axis=(0, 1))

    @property
    def is_open(self) -> Array:
        return self.done < self.times.shape[1]

    @property
    def starts(self) -> Array:
        return jnp.maximum(self.job_free, self.machine_free[self.next_of(self.routes)])

    @property
    def bound(self) -> Array:
        """No schedule from here on is shorter. At the end it is the makespan."""
        by_job = jnp.where(self.is_open, self.starts, self.job_free) + self.times_left.sum(axis=1)
        return jnp.maximum(by_job.max(), (self.machine_free + self.loads).max())


@component
class JobShop:
    """Pick the job whose next operation is scheduled now. The return is minus the makespan.

    An operation that could start only after another has ended is masked, as that gains nothing.
    """

    jobs: Count = 6
    machines: Count = 6
    max_episode_steps = None

    @property
    def spaces(self) -> Spaces:
        parts = Box((self.jobs, len(FEATURES))), Box((self.jobs,), "bool")
        return Spaces(Parts(parts, ("jobs", "jobs_mask")), Choices.of(self.jobs), masked=True)

    def reset(self, key: Key) -> tuple[Shop, Any]:
        keys, shape = jax.random.split(key), (self.jobs, self.machines)
        routes = jax.random.uniform(keys[0], shape).argsort(axis=1)
        times = jax.random.randint(keys[1], shape, 1, LONGEST + 1)
        jobs, machines = (jnp.zeros(count, jnp.int32) for count in shape)
        shop = Shop(routes, times, jobs, jobs, machines, jnp.int32(0))
        return shop, self.observe(shop)

    def step(self, shop: Shop, job: Array, key: Key) -> tuple[Shop, Outcome]:
        end = (shop.starts + shop.next_of(shop.times))[job]
        after = shop._replace(
            done=shop.done.at[job].add(1),
            job_free=shop.job_free.at[job].set(end),
            machine_free=shop.machine_free.at[shop.next_of(shop.routes)[job]].set(end),
        )
        after, ended = after._replace(paid=after.bound), ~after.is_open.any()
        return after, Outcome(self.observe(after), shop.paid - after.paid, ended, jnp.bool(False))

    def action_mask(self, shop: Shop) -> Array:
        ends = shop.starts + shop.next_of(shop.times)
        return shop.is_open & (shop.starts < ends.min(where=shop.is_open, initial=2**30))

    def observe(self, shop: Shop) -> dict[str, Array]:
        machine, starts, left = shop.next_of(shop.routes), shop.starts, shop.times_left.sum(axis=1)
        next_time = shop.next_of(shop.times, 1)
        features = {
            "time": shop.next_of(shop.times),
            "wait": starts - starts.min(where=shop.is_open, initial=2**30),
            "work_left": left,
            "operations_left": self.machines - shop.done,
            "work_done": shop.times.sum(axis=1) - left,
            "idle": starts - shop.machine_free[machine],
            "machine_load": shop.loads[machine],
            "rivals": ((machine[:, None] == machine) & shop.is_open).sum(axis=1) - 1,
            "job_slack": shop.bound - starts - left,
            "machine_slack": shop.bound - starts - shop.loads[machine],
            "next_time": next_time,
            "next_load": shop.loads[shop.next_of(shop.routes, 1)] * (next_time > 0),
        }
        rows = jnp.stack([features[name] for name in FEATURES], axis=1) * shop.is_open[:, None]
        return {"jobs": rows.astype(jnp.float32), "jobs_mask": shop.is_open}


# The usual dispatching rules, for --policy and --against. None leaves a machine idle.


def shortest_time(obs: Any) -> int:
    return _dispatch(obs, lambda job: job["time"])


def most_work_left(obs: Any) -> int:
    return _dispatch(obs, lambda job: -job["work_left"])


def most_operations_left(obs: Any) -> int:
    return _dispatch(obs, lambda job: -job["operations_left"])


def flow_due_date_per_work_left(obs: Any) -> int:
    return _dispatch(obs, lambda job: (job["work_done"] + job["time"]) / job["work_left"])


def _dispatch(obs: Any, priority: Any) -> int:
    jobs = [dict(zip(FEATURES, row, strict=True)) for row in obs["jobs"]]
    ready = [n for n in np.flatnonzero(obs["jobs_mask"]) if not jobs[n]["wait"]]
    return int(min(ready, key=lambda n: priority(jobs[n])))
