"""Each package is replaced by one that only notes its variable, so that nothing can be sent."""

import sys
from pathlib import Path

import pytest

import rlrun.inference.onnx
from support.helpers import REPO, TINY, cli

pytestmark = pytest.mark.extras

STAND_IN = """
import os, pathlib
pathlib.Path("at_import").write_text(os.environ.get("{variable}", "unset"))
raise KeyboardInterrupt
"""
EXPORT = f"export {REPO}/tests/fixtures/format_2/run_compiled --out agent.onnx"
CASES = [
    ("onnxruntime", EXPORT, "ORT_DISABLE_TELEMETRY", "1", "0"),
    ("mlflow", f"train {TINY} log.to=[mlflow]", "MLFLOW_DISABLE_TELEMETRY", "true", "false"),
    ("wandb", f"train {TINY} log.to=[wandb]", "WANDB_ERROR_REPORTING", "false", "true"),
]


@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize(("package", "command", "variable", "off", "on"), CASES)
def test_usage_reports_are_off_before_the_import_unless_the_user_turned_them_on(
    package, command, variable, off, on, wanted, monkeypatch, tmp_path
):
    Path(f"{package}.py").write_text(STAND_IN.format(variable=variable))
    monkeypatch.syspath_prepend(tmp_path)
    for module in (package, f"rlrun.runs.trackers.{package}", "rlrun.inference.onnx.verify"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.delattr(rlrun.inference.onnx, "verify", raising=False)
    if wanted:
        monkeypatch.setenv(variable, on)
    else:
        monkeypatch.delenv(variable)
    cli(command)
    assert Path("at_import").read_text() == (on if wanted else off)
