"""What no order, padding or size of a set may change."""

import functools

import jax
import numpy as np
import pytest
from gymnasium import spaces as gym

from rlrun.addons.normalizer import Normalizer
from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.core.types import Obs, Transition
from rlrun.envs.python.spaces import read_action_space, read_obs_space
from rlrun.networks import sets
from rlrun.networks.heads import PolicyNetwork, QNetwork, ValueNetwork
from rlrun.networks.network import Network
from rlrun.spaces.entities import resized, with_joint_masks, with_room, with_sets
from rlrun.spaces.sets import TooManyRows
from rlrun.spaces.signature import Spaces

ROW = gym.Box(-9, 9, (2,))
OBS = gym.Dict(graph=gym.Graph(ROW, ROW), things=gym.Sequence(ROW, stack=True), time=ROW)
KEY = jax.random.key(0)


def spaces_of(obs=OBS, action=None, picks=None, entities=()):
    action = read_action_space(action or gym.MultiDiscrete([6, 6, 2]))
    return with_sets(Spaces(read_obs_space(obs), action), entities, picks)


SPACES = spaces_of(picks={0: "graph", 1: "things"})


def observation(nodes=5, things=3, edges=4):
    random = np.random.default_rng(0)
    links = random.integers(max(nodes, 1), size=(edges, 2))
    graph = gym.GraphInstance(random.normal(size=(nodes, 2)), random.normal(size=(edges, 2)), links)
    return {"graph": graph, "things": random.normal(size=(things, 2)), "time": np.ones(2)}


def batch(observation, spaces=SPACES):
    padded = spaces.padded(observation)
    return Obs(spaces.build(lambda leaf: leaf.encode(leaf.pick(padded))[None]))


@functools.cache
def network(kind):
    model = Network(hidden=(8,), sets=kind, set_size=8, dueling=True)
    module = QNetwork(model, SPACES)

    def total(params, obs):
        return (module.forward(params, obs) * SPACES.legal(obs)).sum()

    params = jax.jit(module.init_params)(KEY)
    return [functools.partial(jax.jit(f), params) for f in (module.forward, jax.grad(total))]


both_kinds = pytest.mark.parametrize(
    "kind", ["pool", pytest.param("attention", marks=pytest.mark.slow)]
)


@both_kinds
def test_reordering_the_rows_reorders_the_output_and_changes_nothing_else(kind):
    (forward, _), given = network(kind), observation()
    nodes, things, edges = [3, 0, 4, 1, 2], [2, 0, 1], [1, 3, 0, 2]
    graph = given["graph"]
    links = np.argsort(nodes)[graph.edge_links[edges]]
    graph = gym.GraphInstance(graph.nodes[nodes], graph.edges[edges], links)
    before = np.asarray(forward(batch(given))[0])
    after = forward(batch(given | {"graph": graph, "things": given["things"][things]}))[0]
    assert np.ptp(before[0, :5]) > 0.01
    for dim, order in enumerate([nodes, things, [0, 1]]):
        np.testing.assert_allclose(after[dim, : len(order)], before[dim, order], atol=1e-5)


@both_kinds
def test_padding_even_of_nan_changes_no_output_and_no_gradient(kind):
    (forward, gradient), clean = network(kind), batch(observation(edges=3))
    dirty = {name: array.copy() for name, array in clean.value.items()}
    for leaf, mask in SPACES.row_masks.items():
        if leaf != mask:
            dirty[leaf.name][~SPACES.real_rows(clean.value, leaf)] = np.nan
    assert sum(np.isnan(array).any() for array in dirty.values()) == 4
    np.testing.assert_array_equal(forward(Obs(dirty)), forward(clean))
    jax.tree.map(np.testing.assert_array_equal, gradient(Obs(dirty)), gradient(clean))
    assert trees.all_finite(gradient(Obs(dirty)))


@pytest.mark.parametrize("nodes", [9, sets.MOST_ONE_HOT_NODES + 1])
def test_more_padding_changes_nothing(nodes):
    (forward, _), larger = network("pool"), {"graph": nodes, "things": 20, "graph_edges": 7}
    small, large = (forward(batch(observation(), x))[0] for x in (SPACES, resized(SPACES, larger)))
    is_real = SPACES.legal(batch(observation()))[0]
    np.testing.assert_allclose(large[:, :6][is_real], small[is_real], atol=1e-5)


@both_kinds
def test_an_empty_set_works_and_its_pointer_is_0(kind):
    (forward, gradient), empty = network(kind), batch(observation(0, 0, 0))
    assert trees.all_finite((forward(empty), gradient(empty)))
    assert SPACES.legal(empty)[0].sum(axis=1).tolist() == [1, 1, 2]
    assert SPACES.legal(empty._replace(mask=np.zeros((1, 3, 6), bool)))[0, :2, 0].all()


def test_a_node_hears_of_its_neighbour_along_the_edge():
    forward, given = network("pool")[0], observation(edges=1)
    outputs = [
        forward(batch(given | {"graph": given["graph"]._replace(**change)}))[0, 0, :5]
        for change in ({}, {"edges": np.ones((1, 2))}, {"edge_links": np.array([[0, 1]])})
    ]
    assert all(np.abs(other - outputs[0]).max() > 1e-3 for other in outputs[1:])


def test_features_are_normalised_over_all_real_rows_together():
    spaces = spaces_of(gym.Sequence(gym.Box(0, 9, (1,))), gym.Discrete(2))
    rows = [batch(np.float32(x).reshape(-1, 1), spaces) for x in ([1, 2, 3], [], [6])]
    obs = trees.each(lambda *parts: np.concatenate(parts), *rows)
    normalizer = Normalizer(spaces, "auto", False, None, 0.9)
    state = normalizer.observe(normalizer.init(3), Transition(obs, *[None] * 6))
    assert trees.each(np.ndarray.tolist, jax.device_get(state.running)) == {
        "['rows']": ([3], [3.5], 4)
    }


def test_nothing_is_cut_off():
    with pytest.raises(TooManyRows) as caught:
        SPACES.padded(observation(things=7, edges=5))
    assert caught.value.sizes == {"things": 7, "graph_edges": 5}
    with pytest.raises(UsageError, match="7 rows, and the action can pick only among 6"):
        with_room(SPACES, caught.value.sizes)


def test_a_joint_mask_gives_each_dimension_its_chances_given_those_before():
    spaces = with_joint_masks(spaces_of(ROW, gym.MultiDiscrete([2, 3])), [()])
    legal = np.array([[1, 0, 1], [0, 1, 0]])
    actor = PolicyNetwork(Network(hidden=(8,)), spaces)
    obs = Obs(np.ones((300, 2), np.float32), spaces.encode_mask(legal)[None].repeat(300, 0))
    drawn = jax.jit(lambda: actor.forward(actor.init_params(KEY), obs).sample(KEY))()
    actions = spaces.action.decode(np.asarray(drawn.action))
    assert {*map(tuple, actions.tolist())} == {(0, 0), (0, 2), (1, 1)}
    np.testing.assert_allclose(np.exp(drawn.log_prob), 1 / 3, atol=0.02)
    np.testing.assert_array_equal(spaces.action.encode(actions), drawn.action)


def test_only_the_critic_sees_a_key_that_is_for_it():
    spaces, model = spaces_of(), Network(hidden=(8,), critic_only=("time", "graph"), set_layers=1)
    given = observation(3)
    changed = given | {"time": np.zeros(2), "graph": observation(4)["graph"]}
    obs = trees.each(lambda *x: np.concatenate(x), batch(given, spaces), batch(changed, spaces))
    policy, value = (
        jax.jit(lambda head=head: head.forward(head.init_params(KEY), obs))()
        for head in (PolicyNetwork(model, spaces), ValueNetwork(model, spaces))
    )
    np.testing.assert_array_equal(*policy.log_probs)
    assert abs(value[0] - value[1]) > 1e-3


PADDED = gym.Dict(jobs=gym.Box(0, 1, (4, 2)), jobs_mask=gym.MultiBinary(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"picks": "thing"}, "Did you mean 'things'"),
        ({"picks": "things"}, r"Name the part, as in env.picks=\{0:things\}"),
        ({"picks": {5: "things"}}, "Unknown part of the action '5'"),
        ({"obs": PADDED, "entities": ["jobs"]}, "one entry for each of the 4 rows"),
        ({"obs": PADDED["jobs"], "action": gym.Discrete(5), "picks": "obs"}, "a row of its own"),
        ({"obs": gym.Sequence(gym.Sequence(ROW))}, "A set of sets"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        spaces_of(**arguments)
