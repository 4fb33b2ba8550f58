"""`rlrun eval --video`: a video of one episode."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.assembly.envs import gymnasium_factory
from rlrun.config.validate import eval_env
from rlrun.core.errors import UsageError, user_code
from rlrun.envs.python.factory import Env
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.inference.recording import Run, play_episode
from rlrun.runs.files import replacing
from rlrun.system import process
from rlrun.system.importing import import_module, require_extra

MIN_VIDEO_SIDE = 240
"""Smaller pictures, such as a grid with one pixel a cell, are enlarged."""


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UsageError(f"A video's name must end in .gif or .mp4, which {path} does not.")
    require_extra("video", "--video")


def record_video(run: Run, path: Path) -> None:
    """A JAX env is rendered by Gymnasium's version of it, or by its own `render`."""
    factory = gymnasium_factory(eval_env(run.config)).rendering()
    with ExitStack() as stack:
        envs = SyncVectorEnv(factory, run.spaces, range(1))
        env = stack.enter_context(closing(envs)).adapters[0].env
        # Opened for the first frame, so that an env that cannot draw leaves no file.
        writer = functools.cache(lambda: stack.enter_context(_writer(path, env)))

        def add_frame(_: object) -> None:
            frame = _frame(env)
            writer().append_data(frame)

        play_episode(run, envs, 0, add_frame)


@contextmanager
def _writer(path: Path, env: Env) -> Iterator[Any]:
    fps = env.metadata.get("render_fps") or 30
    # A GIF counts in hundredths of a second, and browsers slow down anything under two.
    gif = {"duration": max(1000 / fps, 20), "loop": 0}
    options = gif if path.suffix.lower() == ".gif" else {"fps": fps, "macro_block_size": 2}
    process.start_ffmpeg_without_forking()
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(path) as draft,
        import_module("imageio.v2").get_writer(draft, **options) as writer,
    ):
        yield writer


def _frame(env: Env) -> NDArray[Any]:
    with user_code("The env, in render,"):
        picture = np.asarray(env.render())
    if picture.ndim < 2:
        raise UsageError(
            "This env renders no image with render_mode='rgb_array', so no video can be recorded."
        )
    zoom = -(-MIN_VIDEO_SIDE // max(picture.shape[:2]))
    picture = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
    # Video codecs need even sides.
    return np.pad(
        picture, [(0, side % 2 * (axis < 2)) for axis, side in enumerate(picture.shape)], "edge"
    )
