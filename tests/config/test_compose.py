import codecs
import shlex
import tempfile
from pathlib import Path

import pytest
import yaml

import rlrun
from rlrun.config import overrides, stored, yaml_files
from rlrun.config.request import Request
from rlrun.core import nested
from rlrun.runs.folder import RunFolder
from support.helpers import cli, config_of


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learner.lrr=1", "Did you mean 'learner.lr'"),
        ("+learner.lrr=1", "Did you mean 'learner.lr'"),
        ("++lerner.lr=1", "Did you mean 'learner.lr'"),
        ("lr=1", "Did you mean 'learner.lr'"),
        ("learner.batch_size=1", "Did you mean 'buffer.batch_size'"),
        ("train.step=1", "Did you mean 'train.steps'"),
        ("+eval.env.timout=1", "Did you mean 'eval.env.timeout'"),
        ("sed=1", "Did you mean 'seed'"),
        ("algoo=dqn", "Did you mean 'algo'"),
        ("algo=dqm", "Did you mean 'dqn'"),
        ("env=cartpol", "Did you mean 'cartpole'"),
        ("preset=cartpole_dqm", "Did you mean 'cartpole_dqn'"),
        ("policy.schedule=liner", "Did you mean 'linear'"),
        ("+env.kwargs.max_episode_step=1", "Did you mean 'env.kwargs.max_episode_steps'"),
        ("env=gym env.id=CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("env=gym env.id=support.gym_envs:Count4", "Did you mean 'Count3'"),
        ("env=gym env.id=FrozenLake-v1 +env.kwargs.is_slipery=true", "Did you mean 'is_slippery'"),
        ("env.manager=base env.wrappers=[FlatenObservation]", "Did you mean 'FlattenObservation'"),
        ("env=gym env.id=nowhere:Env", "no module 'nowhere'"),
        ("env=gym", "needs env.id"),
        ("env=gym env.id=CartPole-v1 env.manager=jax", "written in JAX"),
        ("env.wrappers=[FlattenObservation]", "env.manager=base"),
        ("learner.gamma=1.5", "from 0 to 1, not 1.5"),
        ("learner.lr=-1", "at least 0"),
        ("learner.lr=nan", "finite"),
        ("learner.lr=inf", "finite"),
        ("train.steps=1.5", "an integer"),
        ("train.steps=true", "an integer"),
        ("train.steps=many", "an integer"),
        ("train.steps=1e13", "to 1,000,000,000,000"),
        ("train=5", "a section of keys"),
        ("seed=-1", "from 0 to"),
        ("model.hidden=64", "a list"),
        ("model.hidden=[64, 64]", "in quotes"),
        ("seed=0,1", "--multirun"),
        ("cartpole", "key=value"),
        ("~seed", "cannot be deleted"),
        ("exp_name=${train.nothing}", "exp_name"),
        ("hydra/launcher=ray", "--multirun"),
        ("env.num_workers=5", "from 1 to env.num_envs"),
        ("buffer.capacity=10", "must be at most buffer.capacity"),
        ("model=cnn", "needs an image"),
        ("env=pendulum", "env.action_bins"),
        (
            "env=pendulum",
            "or use algo=a2c, bc, crossq, iql, offppo, onppo, pg, rebrac, sac, td3, tqc",
        ),
        ("algo=td3", "needs continuous actions"),
        ("algo=dqn buffer=rollout", "Use buffer=deque or her or mixture or prioritized or uniform"),
        ("algo=onppo policy=eps_greedy", "Use policy=stochastic"),
        ("policy=eps_softmax", "needs policy.alpha"),
        ("algo=c51 learner.v_min=5 learner.v_max=5", "must be below"),
        ("algo=qsigma", "model=table needs"),
        ("env=maze algo=qsigma learner.sigma=2", "from 0 to 1, or random"),
        ("algo=sqil", "needs exactly one of"),
        ("algo=bc expert.data_path=nowhere", "no Minari dataset"),
        ("algo=bc addon=icm", "never does"),
        ("expert.model_path=a", "does not use expert.model_path"),
        ("algo=sac env=gym env.id=support.gym_envs:unbounded", "finite bounds"),
        ("env.id=Acrobot-v1", "Use env=gym env.id=Acrobot-v1"),
        ("algo=onppo model.dueling=true", "for action values"),
        ("algo=pqn model.noisy=true", "with a replay"),
        ("device=tpu", "finds no TPU"),
        ("env.num_envs=1e6", "at most buffer.capacity"),
        ("buffer.capacity=1e12", "needs 48.0 TB of memory"),
        ("env=gym env.manager=jax env._target_=support.jax_envs:WrongShape", "declared as Box([3]"),
        ("--config nowhere.yaml", "nowhere.yaml"),
        ("--config-dir nowhere", "not a folder"),
    ],
)
@pytest.mark.parametrize("command", ["train", "check"])
def test_a_mistake_is_told_briefly_before_any_folder_is_made(tmp_path, command, line, message):
    result = cli(f"{command} {line}")
    assert result.exit_code == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) <= 3
    assert not result.stdout
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "key", "expected"),
    [
        ("train.steps=1e6", "train.steps", 10**6),
        ("train.steps=1_000_000", "train.steps", 10**6),
        ("learner.lr=1", "learner.lr", 1.0),
        ("model.hidden=[1e2]", "model.hidden", [100]),
        ("exp_name=1e3", "exp_name", "1e3"),
        ("exp_name=007", "exp_name", "007"),
        ("exp_name=true", "exp_name", "true"),
        ("'exp_name=été (2), x=1'", "exp_name", "été (2), x=1"),
        ("\"exp_name='a b'\"", "exp_name", "a b"),
        ("'exp_name=\\${kept}'", "exp_name", "${kept}"),
        ("seed=3 'exp_name=lr${learner.lr}' learner.lr=0.5", "exp_name", "lr0.5"),
        ("env=maze algo=mddqn seed=3", "exp_name", "maze_mddqn_seed3"),
        ("+env.kwargs.town=Orléans", "env.kwargs.town", "Orléans"),
        ("env=gym env.id=my.module:MyEnv-v0", "env.id", "my.module:MyEnv-v0"),
        ("preset=none train.steps=1e6", "policy.eps_decay_steps", 200_000),
        ("algo=ppo", "preset", "cartpole_onppo"),
        ("addon=icm algo=offppo", "exp_name", "cartpole_icm_offppo_seed0"),
        ("seed=1 seed=2", "seed", 2),
        ("", "preset", "cartpole_dqn"),
        ("preset=none", "learner.n_step", 1),
        ("learner.n_step=2", "learner.n_step", 2),
        ("preset=multimatch_dqn", "env.name", "multimatch"),
    ],
)
def test_values_are_taken_as_meant_and_survive_being_stored(line, key, expected):
    printed = cli(f"train --cfg job {line}").stdout
    Path("stored.yaml").write_text(printed, "utf-8")
    for config in (config_of(line), config_of("", config_file=Path("stored.yaml"))):
        value = nested.flatten(config.to_dict())[key]
        assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    "value", ["007", "a b", "it's", "ends\\", "null", "é,", [1, "2"], 1e-8, None, True]
)
def test_any_value_can_be_written_as_an_override(value):
    assert overrides.single_job(overrides.parse([overrides.as_text("a.b", value)])) == {
        "a.b": value
    }


def test_cfg_job_prints_each_job_of_a_sweep():
    printed = cli("train seed=1,2 -m --cfg job learner.lr=0.1,0.2").stdout
    jobs = [(job["seed"], job["learner"]["lr"]) for job in yaml.safe_load_all(printed)]
    assert jobs == [(1, 0.1), (1, 0.2), (2, 0.1), (2, 0.2)]


CLEAN = "env: maze\nlearner:\n  lr: 0.001\ntrain:\n  steps: 1000000\n"
AS_TYPED = "# réglages\nenv: maze  \nlearner:\n  lr: 1e-3\n\ntrain: {steps: 1e6}"


@pytest.mark.parametrize(
    "content",
    [
        AS_TYPED.encode(),
        codecs.BOM_UTF8 + AS_TYPED.replace("\n", "\r\n").encode(),
        AS_TYPED.encode("utf-16"),
        b"env.name: maze\nlearner.lr: '1E-3'\ntrain.steps: 1_000_000\n",
        b"---\nenv: {name: maze}\nmodel:\n  # hidden: [1]\nlearner: "
        b"{lr: .001}\ntrain: {steps: 1.0e+6}\n",
    ],
)
def test_a_file_as_people_save_it_means_what_a_clean_one_does(content):
    Path("clean.yaml").write_text(CLEAN)
    Path("saved.yaml").write_bytes(content)
    assert config_of("", config_file=Path("saved.yaml")) == config_of(
        "", config_file=Path("clean.yaml")
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nseed: 2", "duplicate key seed"),
        (b"learner:\n\tlr: 1", "line 2"),
        (b"# nothing\n", "is empty"),
        (b"env: CARTPOLE", "Did you mean 'cartpole'"),
        (b"- seed", "keys and values"),
        (b"seed=1", "Did you mean 'seed'"),
        (b"learner:\n  lr: 0,001", "not '0,001'"),
        (b"learner:\n  lrr: 1", "Did you mean 'learner.lr'"),
        ("# été".encode("cp1252"), "UTF-8"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(content, message):
    Path("saved.yaml").write_bytes(content)
    with pytest.raises(rlrun.UsageError, match=message):
        config_of("", config_file=Path("saved.yaml"))


@pytest.mark.parametrize(
    "change",
    [
        "seed=5",
        "algo=mddqn",
        "env=maze",
        "algo=onppo",
        "preset=none",
        "buffer=prioritized",
        "model=mlp",
    ],
)
def test_overrides_on_a_stored_config_mean_what_they_do_on_its_command(change):
    line = "env=cartpole learner.lr=0.5 train.steps=5000 env.num_envs=2"
    Path("stored.yaml").write_text(yaml_files.dump(config_of(line).to_dict()))
    assert config_of(change, config_file=Path("stored.yaml")) == config_of(f"{line} {change}")


def stored_run(line, **sources):
    """The two files that a run's folder gets before it trains."""
    request = Request.of(shlex.split(line), **sources)
    folder = RunFolder(Path(tempfile.mkdtemp(dir=".")))
    chosen = stored.overrides_to_store(request.job(), request.sources)
    folder.fill(yaml_files.dump(request.config().to_dict()), {"overrides": chosen})
    return folder.config_file


@pytest.mark.parametrize(
    ("line", "change"),
    [
        ("preset=none learner.lr=1e-3 env.num_envs=4", "algo=onppo"),  # Both are dqn's defaults.
        ("train.steps=150000", "env=maze"),
        ("'learner.lr_decay_steps=${train.warmup}'", "algo=c51 train.warmup=7"),
        ("algo=sac env=pendulum buffer=uniform", "algo=onppo"),
        ("learner.optimizer=sgd learner.optimizer.momentum=0.5", "algo=pqn"),
    ],
)
def test_a_runs_overrides_carry_over_also_where_they_equal_a_default(line, change):
    first = stored_run(line)
    for file in (first, stored_run("", config_file=first)):
        assert config_of(change, config_file=file) == config_of(f"{line} {change}")


def test_an_edit_of_a_runs_config_carries_over_too():
    file = stored_run("learner.lr=0.5")
    file.write_text(file.read_text().replace("lr: 0.5", "lr: 0.25").replace("relu", "elu"))
    expected = config_of("algo=onppo learner.lr=0.25 model.activation=elu")
    assert config_of("algo=onppo", config_file=file) == expected


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())


def test_a_config_dir_adds_options_replaces_them_and_is_not_needed_again():
    write("mine/config.yaml", "unrelated: 1")
    write("mine/learner/slow.yaml", "# Très lent\ndefaults: [q, _self_]\nlr: 1e-5\n")
    write("mine/preset/maze_dqn.yaml", "# @package _global_\ntrain:\n  steps: 77\n")
    write("mine/experiment/wide.yaml", "# @package _global_\nmodel:\n  hidden: [999]\n")
    config = config_of("env=maze learner=slow +experiment=wide", config_dirs=[Path("mine")])
    assert (config.learner["lr"], config.train.steps, config.model["hidden"]) == (1e-5, 77, (999,))
    assert "Très lent" in cli("list learner --config-dir mine").stdout

    Path("stored.yaml").write_text(yaml_files.dump(config.to_dict()))
    assert config_of("", config_file=Path("stored.yaml")) == config


def test_a_presets_keys_do_not_leak_into_a_swapped_part():
    Path("bare_model.py").write_text(
        "import rlrun\n@rlrun.component\nclass Bare:\n    width: int = 3\n"
    )
    write("mine/model/bare.yaml", "_target_: bare_model.Bare\n")
    write("mine/model/typo.yaml", "_target_: bare_model.Bare\nwidht: 4\n")
    for line in ("model=bare", "model._target_=bare_model:Bare"):
        assert config_of(line, config_dirs=[Path("mine")]).model.keys() == {
            "name",
            "_target_",
            "width",
        }
    with pytest.raises(rlrun.UsageError, match=r"Did you mean 'model\.width'"):
        config_of("model=typo", config_dirs=[Path("mine")])
