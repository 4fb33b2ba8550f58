import os
import platform
import subprocess
import sys

import pytest

NAME, VERSION = platform.libc_ver()
TAKES_LARGE_THRESHOLDS = NAME == "glibc" and tuple(map(int, VERSION.split("."))) >= (2, 36)

GIVES_BACK = """
import contextlib, sys, psutil
import rlrun.system.process as process, rlrun.training.preflight as preflight
from support.helpers import TINY, config_of, gym_env
images = gym_env("images") + " +env.kwargs={shape:[4,40,40],dtype:uint8}"
with process.tuning_allowed() if sys.argv[1] == "True" else contextlib.nullcontext():
    preflight.Preflight()(config_of(f"{images} {TINY}"))
block = b"1" * 2**27
held = psutil.Process().memory_info().rss
del block
print(held - psutil.Process().memory_info().rss > 2**26)
"""


@pytest.mark.slow
@pytest.mark.skipif(not TAKES_LARGE_THRESHOLDS, reason="needs a recent glibc")
@pytest.mark.parametrize(
    ("theirs", "allowed", "gives_back"),
    [({}, True, False), ({"MALLOC_MMAP_MAX_": "999"}, True, True), ({}, False, True)],
)
def test_with_images_freed_memory_is_kept_unless_the_user_tunes_malloc(theirs, allowed, gives_back):
    environ = {k: v for k, v in os.environ.items() if not k.startswith("MALLOC_")} | theirs
    printed = subprocess.check_output(
        [sys.executable, "-c", GIVES_BACK, str(allowed)], env=environ, text=True
    )
    assert printed.strip() == str(gives_back)


def test_a_ulimit_counts_as_a_limit_on_memory():
    code = (
        "import resource; from rlrun.system import machine; "
        "resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)); "
        "print(machine.free_host_memory())"
    )
    assert 0 < int(subprocess.check_output([sys.executable, "-c", code])) < 10**9


MANY_RUNS = """
import rlrun, rlrun.system.program as program
from support.helpers import TINY
program.MAX_MAPS = 0
for width in (3, 4, 5):
    run = rlrun.train(f"{TINY} train.steps=4 eval.episodes=0 model.hidden=[{width}]").run_dir
    rlrun.load(run)
    print(len(open("/proc/self/maps").readlines()))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory maps")
def test_the_code_of_earlier_runs_does_not_pile_up_in_a_process():
    environ = os.environ | {"MALLOC_ARENA_MAX": "1"}  # Or each new thread may map its own.
    printed = subprocess.check_output([sys.executable, "-c", MANY_RUNS], env=environ)
    first, *later = map(int, printed.split())
    assert max(later) <= first + 20
