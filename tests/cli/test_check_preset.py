from support.helpers import cli


def test_check_shows_what_a_preset_sets():
    lines = cli("check env=cartpole algo=dqn").stdout.splitlines()
    (line,) = [line for line in lines if line.startswith("preset ")]
    assert "env.normalize_obs=false" in line and "learner.n_step=16" in line
