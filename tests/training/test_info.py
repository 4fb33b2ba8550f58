import json

import numpy as np
import pytest

from rlrun import Box, Choices, Spaces
from rlrun.core import info
from rlrun.envs.python.envpool import EnvPool
from support.helpers import TINY, assert_same_run, cli, metrics, train, train_until
from support.info_envs import JAX, MANAGERS, PYTHON

SHORT = f"{TINY} env.num_envs=2 log.every=80 eval.every=200 eval.episodes=10 seed=1"


def expected(share):
    """When this share of the episodes have won."""
    last = {"time": 4, "level": 1, "size": 1, "early": 5, "prize": 7}
    sums = {"time": 10, "level": 4, "size": 4, "early": 7.5, "prize": 7 * share}
    return last, sums | {"is_success": share}


def under(row, prefix):
    return {name.removeprefix(prefix): x for name, x in row.items() if name.startswith(prefix)}


@pytest.mark.slow
@pytest.mark.parametrize("env", MANAGERS.values(), ids=MANAGERS)
def test_the_figures_of_a_probe_come_out_exactly(env):
    result = train(f"{env} {SHORT}")
    run, final, rows = result.run_dir, result.eval_metrics, metrics(result.run_dir)
    for row in [*rows, final]:
        kind = "eval" if "eval/return" in row else "train"
        share, found = row[f"{kind}/return"], under(row, f"{kind}/info/")
        last, sums = expected(share)
        # JAX's gives the flag at every step, and Python's only when it is true.
        assert found.pop("is_success") == (share if "Jax" in env else 1)
        assert (found, row[f"{kind}/success_rate"]) == (last, share)
        assert under(row, f"{kind}/info_sum/") == pytest.approx(sums, abs=1e-12)
    assert len(rows) == 7 and len({row.get("train/return") for row in rows}) > 2
    shown = json.loads(cli(f"eval {run} --json").stdout)
    assert shown["info"] == under(final, "eval/info/")
    assert shown["info_sum"] == under(final, "eval/info_sum/")
    assert shown["success_rate"] == final["eval/success_rate"]


def test_envpool_reads_an_array_of_one_entry_as_a_number():
    pool = EnvPool(None, Spaces(Box((1,)), Choices.of(2)), 2, 1)
    pool.infos, pool.stopped, pool.autoreset = [info.EpisodeInfo(), info.EpisodeInfo()], set(), True
    given = {"env_id": np.arange(2), "is_success": np.array([[0], [1]]), "goal": np.ones((2, 3))}
    pool._add_info(given, ended=[1])
    assert pool.ended_info == [{f"{prefix}is_success": 1 for prefix in info.PREFIXES}]


@pytest.mark.slow
@pytest.mark.extras
def test_envpool_gives_its_envs_figures_and_not_its_own():
    line = "env=gym env.id=HalfCheetah-v4 env.manager=envpool env.kwargs.max_episode_steps=10"
    rows = metrics(train(f"{line} algo=sac {SHORT} train.warmup=400").run_dir)
    for row in rows:
        kind = "eval" if "eval/return" in row else "train"
        sums = under(row, f"{kind}/info_sum/")
        total = sums["reward_run"] + sums["reward_ctrl"]
        assert total == pytest.approx(row[f"{kind}/return"], abs=1e-4)
        assert not {"env_id", "elapsed_step"} & sums.keys()


@pytest.mark.parametrize("env", [JAX, MANAGERS["workers"]])
def test_an_episode_that_is_cut_counts_with_what_it_gave(env):
    row = metrics(train(f"{env} {SHORT} eval.max_steps=3").run_dir)[-1]
    assert (row["eval/info/time"], row["eval/info_sum/time"]) == (3, 6)
    # These were seen in training. With no episode that has them, they are 0 and not stale.
    assert (row["eval/success_rate"], row["eval/info_sum/prize"]) == (0, 0)
    assert "eval/info/prize" not in row


@pytest.mark.parametrize("env", [JAX, PYTHON])
def test_a_run_that_stops_within_an_episode_resumes_with_its_figures(env):
    line = f"{env} {SHORT} checkpoint.every=106"
    stopped = train_until(line, 106)
    assert cli(f"resume {stopped}").exit_code == 0
    assert_same_run(stopped, train(line).run_dir)


@pytest.mark.parametrize(
    ("wanted", "names"),
    [("[time]", {"info/time", "info_sum/time", "success_rate"}), ("[]", set())],
)
def test_log_info_chooses_the_keys(wanted, names):
    row = metrics(train(f"{PYTHON} {SHORT} log.info={wanted}").run_dir)[-1]
    assert under(row, "eval/").keys() - {"return", "std", "length", "cut"} == names


def test_a_function_is_scored_with_the_figures_too():
    shown = json.loads(cli(f"eval --policy random {PYTHON} --json").stdout)
    assert shown["info_sum"] == pytest.approx(expected(shown["mean"])[1])
    assert "Success rate" in cli(f"eval --policy random {PYTHON}").stdout


def test_an_env_that_makes_up_keys_cannot_flood_the_log():
    episode = info.EpisodeInfo()
    episode.add({f"item {number}": 1 for number in range(500)})
    assert len(info.keys_to_log([], episode.totals(), "auto")) == info.MAX_KEYS
    assert info.keys_to_log([], episode.totals(), ["item 499"]) == ["item 499"]
