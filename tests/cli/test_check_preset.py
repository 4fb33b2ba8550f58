from support.helpers import cli


def test_check_shows_what_a_preset_sets():
    lines = cli("check env=cartpole algo=dqn").stdout.splitlines()
    (line,) = [line for line in lines if line.startswith("preset ")]
    assert "model.hidden=[64,64]" in line and "learner.n_step=10" in line
