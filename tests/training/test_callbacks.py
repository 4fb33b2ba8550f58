import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import rlrun
from support.helpers import TINY, assert_same_state, cli, metrics, result_of
from support.info_envs import JAX, PYTHON, Coin, JaxCoin

LINE = f"{TINY} env.num_envs=2 log.every=100 eval.every=200 checkpoint.every=300"
OBS = np.array([1, 1], np.float32)


def train(line="", **more):
    return rlrun.train(shlex.split(f"{LINE} {line}"), **more)


class Recorder:
    def __init__(self):
        self.events, self.agents = [], []
        for event in ("start", "log", "evaluation", "checkpoint", "end"):
            setattr(self, f"on_{event}", lambda run, event=event: self.hear(event, run))

    def hear(self, event, run):
        self.events.append(f"{event} {run.step}")
        self.agents.append(run.agent)
        run.agent.sample(OBS)
        run.log({f"own/{event}": run.step})


@pytest.mark.slow
@pytest.mark.parametrize("env", [JAX, PYTHON])
def test_it_hears_of_each_event_uses_the_agent_and_changes_no_number(env):
    watched = train(env, callbacks=[recorder := Recorder()]).run_dir
    assert ", ".join(recorder.events) == (
        "start 0, log 100, log 200, evaluation 200, log 300, checkpoint 300, "
        "log 400, evaluation 400, checkpoint 400, end 400"
    )
    assert_same_state(watched, plain := train(env).run_dir)
    own = [row for row in metrics(watched) if any(name.startswith("own/") for name in row)]
    assert [row for row in metrics(watched) if row not in own] == metrics(plain)
    assert (len(own), own[3]) == (10, {"step": 200, "own/evaluation": 200})
    # An agent that was taken earlier is still the one of its step.
    first, last = (recorder.agents[n].q_values(OBS) for n in (0, -1))
    assert (last == rlrun.load(plain).q_values(OBS)).all() and (first != last).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "step"), [("log", 100), ("evaluation", 200), ("checkpoint", 300)]
)
def test_a_stopped_run_evaluates_saves_and_is_finished_until_it_is_extended(event, step, caplog):
    stopper = type("Stopper", (), {f"on_{event}": lambda self, run: run.stop()})()
    result = train(JAX, callbacks=[stopper])
    assert (result.status, result.steps, result.saved_steps) == ("finished", step, step)
    assert result.stopped and "eval/return" in metrics(result.run_dir)[-1]
    assert result.eval_return == rlrun.evaluate(result.run_dir).mean
    assert rlrun.resume(result.run_dir).steps == step and "already finished" in caplog.text
    longer = rlrun.resume(result.run_dir, ["train.steps=500"])
    assert (longer.steps, longer.stopped) == (500, False)


def test_one_that_raises_fails_the_run_but_loses_no_step():
    with pytest.raises(rlrun.RunError, match=r"callback .*lambda.* raised KeyError") as raised:
        train(f"{JAX} run_dir=run", callbacks=[lambda run: run.metrics["eval/succes"]])
    assert "test_callbacks.py" in raised.value.trace
    assert (result_of("run")["status"], result_of("run")["saved_steps"]) == ("failed", 200)
    seen = []
    rlrun.resume(
        "run", callbacks=[type("S", (), {"on_start": lambda _, r: seen.append(r.metrics)})()]
    )
    assert seen[0]["eval/info/time"] == 4
    assert_same_state("run", train(JAX).run_dir)


WATCHERS = """
def stop_seed_1(run):
    if run.config["seed"] == 1:
        run.stop()

class Count:
    def __init__(self, by):
        self.by, self.total = by, 0
    def on_log(self, run):
        self.total += self.by
        run.log(total=self.total)
"""


@pytest.mark.slow
def test_from_the_shell_each_run_of_a_batch_has_its_own():
    Path("watchers.py").write_text(WATCHERS)
    named = "'callbacks=[watchers:stop_seed_1,{_target_:watchers.Count,by:2}]'"
    assert cli(f"train -m {JAX} {LINE} {named} seed=0,1 run_dir=sweep").exit_code == 0
    runs = {run["overrides"]["seed"]: run for run in json.loads(cli("runs sweep --json").stdout)}
    assert [(runs[n]["status"], runs[n]["steps"]) for n in (0, 1)] == [
        ("finished", 400),
        ("finished", 200),
    ]
    for seed, totals in ((0, [2, 4, 6, 8]), (1, [2, 4])):
        assert [row["total"] for row in metrics(runs[seed]["run_dir"]) if "total" in row] == totals
    assert cli("resume sweep").exit_code == 0 and result_of(runs[1]["run_dir"])["steps"] == 200


@pytest.mark.parametrize("key", ["callbacks", "log.to"])
def test_someone_elses_run_needs_trust_to_resume_but_not_to_evaluate(key):
    run = train(JAX).run_dir
    Path("theirs.py").write_text(
        "open('imported', 'w').close()\nclass Hook:\n  write = on_log = id\n"
    )
    stored, name = (run / "config.yaml").read_text(), key.rpartition(".")[2]
    (run / "config.yaml").write_text(stored.replace(f"{name}: []", f"{name}: ['theirs:Hook']"))
    refused = cli(f"resume {run} train.steps=500")
    assert refused.exit_code == 2 and "--trust" in refused.stderr
    assert cli(f"eval {run}").exit_code == 0 and not Path("imported").exists()


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (type("Typo", (), {"on_eval": id})(), "Did you mean 'on_evaluation'"),
        (lambda: None, "given the run"),
        (3, "must be a function"),
        (Recorder, "function or an object"),
    ],
)
def test_what_could_never_be_called_is_refused_at_once(callback, message):
    with pytest.raises(rlrun.UsageError, match=message):
        train(callbacks=[callback])
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "more"),
    [
        (lambda: Coin(level=3.0), ""),
        (lambda: Coin(level=3.0), "env.manager=subprocess eval.num_envs=1"),
        (lambda: JaxCoin(level=3.0), ""),
        (JaxCoin(level=3.0), ""),
    ],
)
def test_an_env_from_python_says_that_it_must_be_passed_again(make, more, caplog):
    run = train(more, env=make).run_dir
    assert "cannot be imported later" in caplog.text
    for command in (f"eval {run}", f"resume {run} train.steps=600"):
        assert "Pass it again" in cli(command).stderr
    assert rlrun.load(run).predict(OBS) in (0, 1)
    assert rlrun.resume(run, ["train.steps=600"], env=make).steps == 600
    found = rlrun.evaluate(run, env=make)
    assert (found.mean, found.info["level"]) == (result_of(run)["eval_return"], 3)
    assert rlrun.evaluate(run, env=Coin, episodes=2).info["level"] == 1


def test_an_env_that_can_be_imported_is_stored_by_its_name(caplog):
    run = train("env.kwargs.level=2.0", env=Coin).run_dir
    assert "imported later" not in caplog.text
    assert json.loads(cli(f"eval {run} --json").stdout)["info"]["level"] == 2


@pytest.mark.parametrize(
    ("line", "env", "message"),
    [("", Coin(), "needs several"), ("", lambda: 3, "not a int"), ("env=maze", Coin, "Drop env=")],
)
def test_what_is_no_factory_is_refused(line, env, message):
    with pytest.raises(rlrun.UsageError, match=message):
        train(line, env=env)


def test_the_progress_bar_reaches_the_end_and_stays_out_of_a_log_file(capsys):
    train(JAX, progress=True)
    assert "400/400" in capsys.readouterr().err
    train(JAX)
    assert capsys.readouterr().err == ""
