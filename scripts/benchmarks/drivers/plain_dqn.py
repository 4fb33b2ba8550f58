"""The dqn workload with no library in the way: plain_dqn.py dqn SEED. Prints its seconds.

It is one program, with one array as its replay and every random number drawn beforehand. It
reports nothing, checks nothing and cannot be stopped.
"""

import sys
import time

import jax
import jax.numpy as jnp
import optax

ENVS, ITERATIONS, WARM_UP, SLOTS, BATCH = 4, 50_000, 250, 25_000, 64
SHAPES = ((4, 64), (64, 64), (64, 2))
ADAM = optax.adam(1e-3)


def values(layers, features):
    for number, (kernel, bias) in enumerate(layers):
        features = (jax.nn.relu(features) if number else features) @ kernel + bias
    return features


def cartpole(obs, right):
    sin, cos = jnp.sin(obs[:, 2]), jnp.cos(obs[:, 2])
    free = (20 * right - 10 + 0.05 * sin * obs[:, 3] ** 2) / 1.1
    tilt = (9.8 * sin - cos * free) / (2 / 3 - cos**2 / 22)
    obs += 0.02 * jnp.column_stack([obs[:, 1], free - tilt * cos / 22, obs[:, 3], tilt])
    return obs, (jnp.abs(obs[:, ::2]) > jnp.array([2.4, jnp.radians(12)])).any(axis=1)


def collect(layers, world, draws):
    (replay, obs, clock), (number, coins, starts, _) = world, draws
    eps = jnp.clip(1 - 0.95 * number / (0.2 * ITERATIONS), 0.05)
    right = jnp.where(coins < eps, coins < eps / 2, values(layers, obs).argmax(axis=1))
    reached, fell = cartpole(obs, right)
    replay = replay.at[number % SLOTS].set(jnp.column_stack([obs, reached, right, fell]))
    over = fell | (clock == 499)
    return replay, jnp.where(over[:, None], starts, reached), jnp.where(over, 0, clock + 1)


def td_loss(layers, target, batch):
    ahead = values(target, batch[:, 4:8]).max(axis=1)
    left, right = values(layers, batch[:, :4]).T
    taken = jnp.where(batch[:, 8] > 0, right, left)
    return optax.l2_loss(taken, 1 + 0.99 * (1 - batch[:, 9]) * ahead).mean()


def collect_and_learn(state, draws):
    (layers, target, moments, world), (number, *_, shares) = state, draws
    world = collect(layers, world, draws)
    rows = (shares * ENVS * jnp.minimum(number + 1, SLOTS)).astype(int)
    grads = jax.grad(td_loss)(layers, target, world[0].reshape(-1, 10)[rows])
    change, moments = ADAM.update(grads, moments)
    layers = optax.apply_updates(layers, change)
    target = jax.lax.cond(number % 125 == 0, lambda: layers, lambda: target)
    return (layers, target, moments, world), None


def train(key):
    keys = iter(jax.random.split(key, 6))
    init = jax.nn.initializers.lecun_normal()
    layers = [(init(next(keys), shape), jnp.zeros(shape[1])) for shape in SHAPES]
    coins, starts, shares = (
        jax.random.uniform(next(keys), (ITERATIONS, *shape))
        for shape in ((ENVS,), (ENVS, 4), (BATCH,))
    )
    draws = (jnp.arange(ITERATIONS), coins, (starts - 0.5) / 10, shares)
    early, late = (tuple(d[part] for d in draws) for part in (slice(WARM_UP), slice(WARM_UP, None)))
    world = (jnp.zeros((SLOTS, ENVS, 10)), draws[2][-1], jnp.zeros(ENVS, int))
    world, _ = jax.lax.scan(lambda world, some: (collect(layers, world, some), None), world, early)
    return jax.lax.scan(collect_and_learn, (layers, layers, ADAM.init(layers), world), late)[0][0]


key = jax.random.key(int(sys.argv[2]))
program = jax.jit(train).lower(key).compile()
began = time.perf_counter()
jax.block_until_ready(program(key))
print(time.perf_counter() - began)
