"""Folders that look like runs, with scores that a test chooses."""

import json
from pathlib import Path

from rlrun.config import yaml_files
from rlrun.runs.folder import RunFolder
from rlrun.runs.result import Result
from support.helpers import cli, config_of


def fake_runs(line, scores, status="finished", first_seed=0, provenance=None, random=None):
    for seed, score in enumerate(scores, first_seed):
        folder = RunFolder(Path("runs", str(len(list(Path().glob("runs/*"))))))
        Path("runs").mkdir(exist_ok=True)
        folder.fill(yaml_files.dump(config_of(f"{line} seed={seed}").to_dict()), provenance or {})
        folder.write_result(Result(folder.path, status, eval_return=score, random_return=random))
        rows = [
            {"step": 100 * n, "eval/return": score * n / 4, "cost": score % 7} for n in range(1, 5)
        ]
        folder.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def compare(line="runs"):
    result = cli(f"compare {line}")
    assert result.exit_code == 0, result.stderr
    return result
