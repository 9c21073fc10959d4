"""Frames to an MP4 file's bytes."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np


def encode(frames: Iterable[np.ndarray], fps: float) -> bytes:
    """H.264 that browsers play, from frames (H, W, 3) uint8. Odd sides are scaled up to even ones."""
    import imageio.v2 as imageio

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "video.mp4"  # MP4 is finished by seeking back, so it cannot go to a pipe
        options = ["-preset", "veryfast", "-movflags", "+faststart"]
        with imageio.get_writer(path, fps=fps, macro_block_size=2, output_params=options) as writer:
            for frame in frames:
                writer.append_data(frame)
        return path.read_bytes()
