"""What an env's source shows: on which threads it can be stepped, and whether it can crash.

The compiled loop steps envs on XLA's thread. An env that uses JAX would wait for that very thread,
and signal handlers, SQLite and OpenGL work only on their own. So an env qualifies only if all the
code that it imports is known not to care. A wrong "no" only costs speed.
"""

import ast
import contextlib
import functools
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from rlrun.core.errors import RunError
from rlrun.envs.python.factory import Env, EnvFactory, agents_layers, layers_of

BOUND_TO_A_THREAD = {
    *("asyncio", "ctypes", "dbm", "importlib", "pdb", "shelve", "signal", "sqlite3", "threading"),
    *("tkinter", "turtle", "jax", "rlrun", "tensorflow", "torch"),
}
FIT_FOR_ANY_THREAD = {
    *sys.stdlib_module_names,
    *("gymnasium", "numpy", "scipy", "pandas", "networkx", "numba", "yaml", "typing_extensions"),
    *("Box2D", "mujoco", "cv2", "PIL", "imageio"),
    *("pygame", "matplotlib"),  # They open a window only to render.
} - BOUND_TO_A_THREAD
MAX_MODULES = 50

ENDS_A_PROCESS = (
    rb"\b(import|from) (ctypes|cffi)\b|\b(_exit|os\.abort|os\.kill|raise_signal|_sig[a-z]+)\("
)


def fits_any_thread(env: Env, factory: EnvFactory) -> bool:
    return env.render_mode is None and not any(_obstacles(env, factory))


def uses_jax(env: Env, factory: EnvFactory, play: Callable[[], object]) -> bool:
    """Whether its code imports JAX, or `play`, which steps it, runs any."""
    if any("jax" in name.split(".") for name in _obstacles(env, factory)):
        return True
    if (jax := sys.modules.get("jax")) is None:  # As in a worker.
        return False
    try:
        with jax.no_execution(True):
            play()
    except RunError:
        return True
    return False


def _obstacles(env: Env, factory: EnvFactory) -> Iterator[str]:
    """The modules that the env's code reaches, and that are bound to a thread or are not read."""
    makers = [factory.spec.entry_point, *factory.wrappers]
    functions = [f.func if isinstance(f, functools.partial) else f for f in makers if callable(f)]
    classes = [
        cls for layer in (*layers_of(env), *agents_layers(env)) for cls in type(layer).__mro__
    ]
    names = {getattr(thing, "__module__", None) or "?" for thing in (*functions, *classes)}
    if isinstance(factory.spec.entry_point, str):
        names.add(factory.spec.entry_point.partition(":")[0])
    # Some of Gymnasium's envs use JAX or OpenGL, so the env's own module is always read.
    waiting = [type(env.unwrapped).__module__, *(name for name in names if not _is_fit(name))]
    seen = set(waiting)
    while waiting:
        name = waiting.pop()
        if name.partition(".")[0] in BOUND_TO_A_THREAD or len(seen) > MAX_MODULES:
            yield name
            continue
        try:
            imported = {other for other in _imports(sys.modules[name]) if not _is_fit(other)}
        except (KeyError, OSError, TypeError, ImportError):  # Not loaded, or without source.
            yield name
            continue
        waiting += imported - seen
        seen |= imported


def may_crash(factory: EnvFactory) -> bool:
    """Whether the user's own code calls C or ends its process. Other Python code can only raise."""
    files = (Path(sys.modules[name].__file__ or "") for name in local_imports(factory.modules))
    return any(re.search(ENDS_A_PROCESS, file.read_bytes()) for file in files)


def is_importable(factory: EnvFactory) -> bool:
    """Whether a worker finds the user's modules, as it does not one that was loaded by its path."""
    parts = (name.split(".") for name in local_imports(factory.modules))
    return all(
        any(
            Path(root, *own).is_dir() or Path(root, *own).with_suffix(".py").is_file()
            for root in sys.path
        )
        for own in parts
    )


def local_imports(modules: Iterable[str]) -> set[str]:
    """Those of `modules`, and of all that they import, that are the user's own source files."""
    installed = tuple(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib"))
    found, waiting = set[str](), list(modules)
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        is_own = os.path.isfile(file) and not (file.startswith(installed) or "-packages" in file)
        is_ours = name.partition(".")[0] in ("rlrun", "__main__")
        if is_own and file.endswith(".py") and not is_ours and name not in found:
            found.add(name)
            with contextlib.suppress(OSError, ImportError):  # An empty file has no source.
                waiting += _imports(sys.modules[name])
    return found


def _is_fit(module: str) -> bool:
    return module.partition(".")[0] in FIT_FOR_ANY_THREAD and "jax" not in module


def _imports(module: ModuleType) -> Iterator[str]:
    """The modules that it imports anywhere, also within functions."""
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.__package__)
            yield base
            yield from {f"{base}.{alias.name}" for alias in node.names} & sys.modules.keys()
