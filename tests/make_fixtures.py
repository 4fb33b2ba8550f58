"""Stores small interrupted runs of the present format: python tests/make_fixtures.py

Run it once for a new format version. The folders of earlier versions never change.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import rlrun
from rlrun.runs.files import FORMAT_VERSION, read_json, write_json
from support.helpers import REPO, TINY, cli, train_until

SMALL = f"{TINY} model.hidden=[4] buffer.capacity=32 eval.every=100 log.every=100"
RUNS = {
    "run_compiled": "env=cartpole algo=rainbow learner.atoms=3 env.normalize_obs=true",
    "run_hosted": "env=gym env.id=CartPole-v1 env.manager=base algo=dqn learner.n_step=3",
}


def main():
    os.chdir(tempfile.mkdtemp())
    for name, line in RUNS.items():
        run, obs = train_until(f"{line} {SMALL} run_dir={name}", 200), [0.1, -0.2, 0.03, 0.4]
        known = {which: rlrun.load(run, which).q_values(obs).tolist() for which in ("last", "best")}
        (run / "known.json").write_text(json.dumps({"obs": obs, **known}) + "\n")
    # A sweep that stopped before its first run began.
    cli(f"train -m {SMALL} seed=0,1 run_dir=sweep")
    for run in Path("sweep").glob("*/"):
        shutil.rmtree(run)
    plan = Path("sweep/sweep.json")
    write_json(plan, read_json(plan) | {"has_made_runs": False})
    for file in Path().glob("*/provenance.json"):
        file.write_text(
            json.dumps(json.loads(file.read_text()) | {"working_dir": "."}, indent=2) + "\n"
        )
    target = REPO / "tests" / "fixtures" / f"format_{FORMAT_VERSION}"
    shutil.copytree(".", target, ignore=shutil.ignore_patterns(".lock"))


if __name__ == "__main__":
    main()
