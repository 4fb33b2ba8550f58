"""`rlrun eval --video`: one episode, filmed."""

import itertools
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.config.build import gymnasium_recipe
from rlrun.config.validate import eval_env
from rlrun.core.errors import UsageError, user_code
from rlrun.core.importing import import_module, require_extra
from rlrun.envs.hosted.local import LocalPool
from rlrun.pipelines.episodes import play
from rlrun.pipelines.player import Player
from rlrun.runs.files import replacing

SMALLEST_SIDE = 240
"""Smaller pictures, such as a grid with one pixel a cell, are enlarged."""


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UsageError(f"A video's name must end in .gif or .mp4, which {path} does not.")
    require_extra("video", "--video")


def film(player: Player, path: Path) -> None:
    """A compiled env is drawn by its twin in Gymnasium, or by its own `render`."""
    recipe = gymnasium_recipe(eval_env(player.setup.config)).rendering()
    with closing(LocalPool(recipe, player.setup.eval_env.spaces, range(1))) as pool:
        fps = pool.slots[0].env.metadata.get("render_fps") or 30
        frames = _frames(player, pool)
        first = next(frames)  # Before the file is touched: an env that cannot draw is refused here.
        # A GIF counts in hundredths of a second, and browsers slow down anything under two.
        gif = {"duration": max(1000 / fps, 20), "loop": 0}
        options = gif if path.suffix.lower() == ".gif" else {"fps": fps, "macro_block_size": 2}
        # Otherwise imageio forks to start ffmpeg, which is unsafe once JAX has threads.
        os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            replacing(path) as draft,
            import_module("imageio.v2").get_writer(draft, **options) as writer,
        ):
            for frame in itertools.chain([first], frames):
                writer.append_data(frame)


def _frames(player: Player, pool: LocalPool) -> Iterator[NDArray[Any]]:
    for _ in play(player, pool, 0):
        with user_code("The env, in render,"):
            picture = np.asarray(pool.slots[0].env.render())
        if picture.ndim < 2:
            raise UsageError(
                "This env draws no picture with render_mode='rgb_array', so it cannot be filmed."
            )
        zoom = -(-SMALLEST_SIDE // max(picture.shape[:2]))
        picture = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
        yield np.pad(
            picture, [(0, side % 2 * (axis < 2)) for axis, side in enumerate(picture.shape)], "edge"
        )
