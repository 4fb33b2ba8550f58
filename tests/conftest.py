import os
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
STARTED = time.monotonic()

# Set before JAX starts, and inherited by every command that a test runs.
os.environ["PJRT_NPROC"] = "1"
# Most of the time goes into compiling small programs, and these flags cut that to a fifth.
QUICK_COMPILING = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_cpu_opt_preset=FAST_COMPILE",
    *["--xla_cpu_use_fusion_emitters=false"] * version("jaxlib").startswith("0.10."),
]
os.environ["XLA_FLAGS"] = " ".join(QUICK_COMPILING)
# Without bytecode, each command that a test starts would compile its imports again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ["PYTHONPATH"] = str(TESTS)
os.environ["XDG_STATE_HOME"] = str(TESTS.parent / ".jax_cache" / "state")  # Not the user's own.
os.environ.pop("COLUMNS", None)  # Readline sets it for the workers of pytest-xdist.
os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"
# Some tests import these packages themselves, and no test reports to their makers.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    ORT_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
    WANDB_ERROR_REPORTING="false",
)
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(TESTS.parent / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="Also run the tests that are marked slow.")
    parser.addoption(
        "--slow-until", type=float, metavar="MINUTES", help="Skip the slow tests that come later."
    )


def pytest_runtest_setup(item):
    minutes = item.config.getoption("--slow-until")
    if minutes and item.get_closest_marker("slow") and time.monotonic() > STARTED + 60 * minutes:
        pytest.skip(f"NOT RUN: this machine is too slow to reach it within {minutes:g} minutes.")


def pytest_collection_modifyitems(config, items):
    """A file or a test that is named runs whole."""
    if not (config.getoption("--all") or config.args_source == pytest.Config.ArgsSource.ARGS):
        slow = [item for item in items if item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_configure():
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder of its own."""
    from rlrun.core.errors import warn_once

    warn_once.cache_clear()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for file in tmp_path.glob("*.py"):  # Another test may have another module of that name.
        sys.modules.pop(file.stem, None)


@pytest.fixture(autouse=True, scope="module")
def bounded_memory():
    yield
    if jax := sys.modules.get("jax"):
        jax.clear_caches()
