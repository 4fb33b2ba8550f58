"""From a game's moves to each player's transitions, against values worked by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rlrun.core import trees
from rlrun.core.types import AgentOutcomes, Batch, Obs, Transition
from rlrun.envs.python.turn_based import AECAsGymnasium
from rlrun.learners.alphazero import AlphaZeroLearner
from rlrun.ops import returns, turns
from rlrun.spaces.team import OUTCOMES_KEY
from support.games import Nim
from support.helpers import setup_of

pytestmark = pytest.mark.extras

KEY = jax.random.key(0)


def move(time, player, next_player, rewards, terminated=False, truncated=False):
    """Of one env, whose observation is the time."""
    obs = [
        Obs(np.float32(t), player=np.int32(p)) for t, p in ((time, player), (time + 1, next_player))
    ]
    no, ends = np.zeros(3, bool), (np.bool(terminated), np.bool(truncated))
    one = Transition(obs[0], np.int32(0), None, obs[1], np.float32(0), *ends)
    return trees.repeat(one._replace(agents=AgentOutcomes(np.float32(rewards), no, no)), 1)


def stored(moves, cut_after=None):
    blank = moves[0]._replace(agents=None, is_reset=np.zeros(1, bool))
    waiting, found, add = turns.Waiting.start(blank, 3), [], jax.jit(turns.Waiting.add)
    for time, each in enumerate(moves):
        waiting, transition = add(waiting, each)
        waiting = waiting.cut(np.array([time == cut_after]))
        found.append(transition)
    window = trees.each(lambda *x: np.stack(x, axis=1), *found)
    return turns.by_player(Batch(window, np.ones((1, len(moves)), bool)), 2, None, False)


def rows(batch):
    """The player, the times from and to, the reward and whether it terminates."""
    steps = trees.each(lambda x: x[0][~batch.window.is_reset[0]].tolist(), batch.window)
    fields = steps.obs.player, steps.obs.value, steps.next_obs.value, steps.reward, steps.terminated
    return list(zip(*fields, strict=True))


GAME = [
    move(0, 0, 1, [1, 0, 0]),
    move(1, 1, 1, [2, 10, 0]),
    move(2, 1, 2, [4, 20, 0]),
    move(3, 2, 0, [8, 40, 100]),
    move(4, 0, 0, [-1, -2, -3], terminated=True),
]
NEXT_GAME = [move(10 + n, 0, 0, [0, 0, 0]) for n in range(2)]


def test_a_transition_runs_to_the_players_next_turn_with_all_that_it_is_paid():
    assert rows(stored(GAME + NEXT_GAME)) == [
        (0, 0, 4, 15, False),
        (0, 4, 5, -1, True),
        (1, 1, 2, 10, False),
        (1, 2, 2, 58, True),
        (2, 3, 3, 97, True),
    ]


def test_no_return_runs_into_another_players_moves():
    batch = stored(GAME + NEXT_GAME)
    found = returns.lambda_returns(batch, jnp.zeros((1, 7)), 1, 1)[~batch.window.is_reset]
    assert found.tolist() == [14, -1, 68, 58, 97]
    window = turns.of_one_player(batch, np.array([1]), 3)
    assert window.valid.tolist() == [[True, True, False]]
    assert window.window.reward[0, :2].tolist() == [10, 58]


def test_a_crash_drops_the_open_moves_and_joins_no_two_games():
    batch = stored([*GAME[:3], *[move(10 + n, 1, 1, [0, 0, 0]) for n in range(4)]], cut_after=2)
    assert rows(batch) == [(1, 1, 2, 10, False), (1, 10, 11, 0, False), (1, 11, 12, 0, False)]
    assert not returns.episode_continues(batch)[batch.window.reward == 10].any()


@pytest.mark.parametrize(
    ("limit", "last"),
    [(None, ([1, -1], True, False)), (4, ([0, 0], False, True))],
)
def test_an_aec_env_pays_the_loser_and_lets_a_player_move_twice(limit, last):
    env, movers = AECAsGymnasium(Nim(8, limit)), []
    env.reset()
    for take in (3, 1, 2, 1, 1)[:limit]:
        movers.append(env.to_play)
        *_, terminated, truncated, info = env.step(take)
    assert movers == [0, 0, 1, 0, 1][:limit]
    assert ((-info[OUTCOMES_KEY][0]).tolist(), terminated, truncated) == last


def test_a_players_memory_is_its_own():
    agent = setup_of(
        "env=gym env.manager=jax env._target_=rlrun.tasks.cue:TurnCue algo=onppo model.memory=gru"
    ).agent
    deployed, step = jax.jit(agent.init)(KEY).deployed, jax.jit(agent.step)
    obs = Obs(np.array([[0], [1]]), player=np.array([0, 1]))
    carry = step(deployed, agent.initial_carry(2), obs)[1]
    assert carry.first.tolist() == [[False, True], [True, False]]
    assert jnp.abs(carry.carry["actor"]).any(axis=-1).tolist() == [[True, False], [False, True]]


def test_alphazeros_value_follows_the_search_and_the_result():
    batch = turns.of_one_player(stored(GAME + NEXT_GAME), np.array([1]), 3)
    batch = batch._replace(window=batch.window._replace(extras={"value": np.float32([[4, 2, 99]])}))
    target = AlphaZeroLearner(None, None, td_lambda=0.5).value_target(batch)
    assert target.tolist() == [(4 + 10 + (2 + 58) / 2) / 2]


def test_search_keeps_a_values_sign_on_a_double_move():
    """With a network that knows nothing, only the search can find the right answers."""
    setup = setup_of(
        "env=gym env.manager=jax env._target_=rlrun.tasks.cue:TurnCue algo=alphazero policy.eps=0 "
        "policy.simulations=64 model.hidden=[]"
    )
    agent, games = setup.agent, setup.env.reset(KEY, 32)
    cues, time, owed = games.inner
    # The player 0 is to move twice, and then the other once.
    games = games._replace(inner=(cues, time + 3, owed))
    weights = trees.each(jnp.zeros_like, agent.init(KEY).deployed)
    found = jax.jit(lambda: agent.search(weights, jax.vmap(setup.env.step_one), games, KEY))()
    # Its first answer is paid at its second move, so a flipped sign would avoid the right one.
    assert np.mean(found.action[:, 0] == cues[:, 0]) > 0.6
    assert found.extras["value"].min() > 0
