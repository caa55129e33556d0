"""Compresses a video beside H.264, and draws a frame before and after. Needs the `video` and `plot` extras."""

import argparse
import itertools
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from matplotlib.figure import Figure
from tenfold import cli


def frames_of(path: Path) -> Iterator[np.ndarray]:
    with av.open(path) as container:
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def encode_h264(source: Path, target: Path) -> None:
    with av.open(source) as original, av.open(target, "w") as container:
        given = original.streams.video[0]
        stream = container.add_stream("libx264", rate=given.average_rate, options={"crf": "40"})
        stream.codec_context.width, stream.codec_context.height = given.codec_context.width, given.codec_context.height
        for image in frames_of(source):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())


def describe(source: Path, played: Path, stored: Path) -> str:
    squares = entries = 0.0
    for original, rebuilt in zip(frames_of(source), frames_of(played), strict=True):
        squares += np.square(original.astype(np.int32) - rebuilt).sum()
        entries += original.size
    return (
        f"{entries / stored.stat().st_size:.0f}× smaller than raw, {10 * math.log10(255**2 * entries / squares):.1f} dB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="such as vtest.avi, from OpenCV's samples")
    parser.add_argument("picture", type=Path, help="the image to write")
    parser.add_argument("--tol", default="0.05")
    parser.add_argument("--frame", type=int, default=60, help="which to draw")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        stored, played, h264 = (Path(folder, name) for name in ("clip.npz", "played.mkv", "h264.mp4"))
        for command in (["compress", arguments.video, stored, "--tol", arguments.tol], ["decompress", stored, played]):
            if status := cli.main(list(map(str, command))):
                raise SystemExit(status)
        encode_h264(arguments.video, h264)
        panels = {
            "Original": arguments.video,
            f"Tubal, tol {arguments.tol}: {describe(arguments.video, played, stored)}": played,
            f"H.264: {describe(arguments.video, h264, h264)}": h264,
        }
        figure = Figure(figsize=(13, 3.6), layout="constrained")
        for axes, (title, path) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            print(title)
            axes.imshow(next(itertools.islice(frames_of(path), arguments.frame, None)))
            axes.set_title(title, size=10)
            axes.set_axis_off()
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
