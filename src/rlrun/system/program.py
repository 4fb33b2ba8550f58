"""A program that compiles in the background, while the next one is traced or the run trains."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax


class Program:
    """A jitted function, for arguments of the given shapes.

    Attributes:
        results: The shapes of its results.
    """

    def __init__(self, jitted: Any, *shapes: Any) -> None:
        is_eager = jax.config.values["jax_disable_jit"]
        with jax.disable_jit(False):
            lowered = jitted.lower(*shapes)
        self.results = lowered.out_info
        # Unlike tracing, compiling and loading from the cache release the GIL.
        thread = ThreadPoolExecutor(1)
        prepare: Callable[[], Any] = (lambda: jitted) if is_eager else lowered.compile
        self.compiled = thread.submit(prepare)
        thread.shutdown(wait=False)

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled.result()(*arguments)

    def wait(self) -> None:
        self.compiled.result()
