"""Video through PyAV, in groups of frames so that memory does not grow with the clip. Needs the `video` extra.

A group is a tensor of shape (height, width * channels, frames).
"""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from . import _files
from ._disk import Archive, ArchiveWriter
from .tubal import Compressed

GROUP_FRAMES = 128
GROUP_ENTRIES = 2**28

# The container, codec and options that each suffix is written with.
_ENCODERS: dict[str, tuple[str, str, dict[str, str]]] = {
    ".mp4": ("mp4", "libx264", {"crf": "12"}),
    ".mov": ("mov", "libx264", {"crf": "12"}),
    ".mkv": ("matroska", "ffv1", {}),
    ".avi": ("avi", "ffv1", {}),
}
SUFFIXES = (*_ENCODERS, ".m4v", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".ogv", ".y4m", ".mts", ".gif")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _av() -> Any:
    try:
        import av
    except ImportError as error:
        raise RuntimeError("video needs PyAV: pip install av") from error
    return av


@contextmanager
def _decoding(path: Path) -> Iterator[Any]:
    av = _av()
    path.open("rb").close()  # for the system's own message, if the file cannot be opened
    try:
        with av.open(f"file:{path}") as container:  # FFmpeg would take a name with a colon for a URL
            if not container.streams.video:
                raise ValueError(f"{path} has no video stream")
            yield container
    except av.FFmpegError as error:
        raise ValueError(f"{path} is damaged, or is not a video ({error.strerror})") from error


def _frames(path: Path, container: Any) -> Iterator[Any]:
    """Each frame, upright, as (height, width, channels) bytes."""
    stream = container.streams.video[0]
    stream.codec_context.options = {"err_detect": "explode"}
    packets, end, size = 0, 0.0, None
    for packet in container.demux(stream):
        packets += packet.size > 0
        for frame in packet.decode():
            if packet.is_corrupt or frame.is_corrupt:
                raise ValueError(f"{path} is damaged near frame {packets}")
            if max(component.bits for component in frame.format.components) > 8:
                raise ValueError(
                    f"{path} has more than 8 bits a sample; save its frames as an array, and compress that"
                )
            grey = frame.format.name == "gray"
            image = np.atleast_3d(
                np.rot90(frame.to_ndarray(format="gray" if grey else "rgb24"), round(frame.rotation / 90))
            )
            if image.shape != (size := size or image.shape):
                raise ValueError(f"{path} changes its frame size near frame {packets}")
            end = max(end, frame.time or 0)
            yield image
    # A file that is cut short decodes without an error, but ends before its header says.
    stated = stream.frames / stream.average_rate if stream.frames and stream.average_rate else None
    stated = stated or (container.duration / 1e6 if container.duration and len(container.streams) == 1 else 0)
    if size is None or (packets != stream.frames and end + 3 / float(stream.guessed_rate or 1) < stated):
        raise ValueError(f"{path} is truncated: it ends after {packets} frames")


def _group_tensor(frames: Iterator[Any], first: Any) -> Any:
    """The next frames, with one channel if they are all grey."""
    group = np.stack([first, *itertools.islice(frames, max(1, min(GROUP_FRAMES, GROUP_ENTRIES // first.size)) - 1)])
    if all((frame == frame[..., :1]).all() for frame in group):
        group = group[..., :1]
    return np.moveaxis(group.reshape(len(group), first.shape[0], -1).astype(np.float32), 0, -1)


def _before_rounding(tol: float | None, mean_square: float) -> float | None:
    """Rounding a sample back to a byte adds at most a half to its error, and at most doubles it."""
    return tol if not tol or not mean_square or tol >= 1 else max(tol / 2, tol - 0.5 / math.sqrt(mean_square))


def compress(
    path: Path, file: BinaryIO, tol: float | None, compress_group: Callable[[Any, float | None], Compressed]
) -> None:
    with _decoding(path) as container, ArchiveWriter(file) as archive:
        if container.streams.audio:
            warnings.warn(f"{path} has sound, which is not kept", stacklevel=2)
        rate = Fraction(container.streams.video[0].average_rate or container.streams.video[0].guessed_rate or 25)
        frames = _frames(path, container)
        count, groups, channels, energy, lost, tol_met = 0, 0, 1, 0.0, 0.0, True
        for first in frames:
            tensor = _group_tensor(frames, first)
            mean_square = np.mean([np.square(frame, dtype=np.float64).mean() for frame in np.moveaxis(tensor, -1, 0)])
            group = compress_group(tensor, _before_rounding(tol, float(mean_square)))
            archive.add({f"group_{groups}/{name}": array for name, array in _files.arrays_of(group).items()})
            count, groups, tol_met = count + tensor.shape[2], groups + 1, tol_met and group.tol_met
            channels = max(channels, tensor.shape[1] // first.shape[1])
            energy += tensor.shape[2] * mean_square
            lost += tensor.shape[2] * mean_square * group.error**2
        archive.add(
            {
                "tenfold_version": _files.VERSION,
                "format": "tubal-video",
                "shape": (count, *first.shape[:2], channels),
                "groups": groups,
                "rate": rate.as_integer_ratio(),
                "error": math.sqrt(lost / energy) if energy else 0.0,
                "psnr": 10 * math.log10(255**2 * count / lost) if lost else math.inf,
                "tol_met": tol_met,
            }
        )


@dataclass(frozen=True)
class Clip:
    """A compressed video, read a group at a time."""

    archive: Archive
    shape: tuple[int, ...]
    """Frames, height, width and channels."""
    rate: Fraction
    groups: int
    error: float
    psnr: float
    tol_met: bool

    @classmethod
    def read(cls, archive: Archive) -> "Clip":
        with _files.checking(archive.path):
            frames, height, width, channels = archive["shape"].tolist()
            figures = float(archive["error"]), float(archive["psnr"]), bool(archive["tol_met"])
            return cls(
                archive,
                (frames, height, width, channels),
                Fraction(*archive["rate"].tolist()),
                int(archive["groups"]),
                *figures,
            )

    def group(self, number: int) -> Compressed:
        with _files.checking(self.archive.path):
            group = _files.result_of(self.archive.folder(f"group_{number}"))
            _, height, width, channels = self.shape
            if not isinstance(group, Compressed) or group.shape[:2] not in (
                (height, width),
                (height, width * channels),
            ):
                raise ValueError(f"group {number} has shape {group.shape}")
        return group

    def frames(self, device: str) -> Iterator[Any]:
        """Each frame, as (height, width, channels) bytes."""
        count = 0
        for number in range(self.groups):
            tensor = self.group(number).full(device=device)
            tensor = np.rint(tensor.clip(0, 255, out=tensor), out=tensor).astype(np.uint8)
            count += tensor.shape[2]
            # Row by row, the change of layout stays in cache.
            for frame in np.stack(
                [row.T for row in tensor], 1, out=np.empty((tensor.shape[2], *tensor.shape[:2]), np.uint8)
            ):
                yield np.broadcast_to(frame.reshape(*self.shape[1:3], -1), self.shape[1:])
        if count != self.shape[0]:
            raise ValueError(f"{self.archive.path} is damaged: it has {count} frames, not {self.shape[0]}")


def decompress(clip: Clip, file: BinaryIO, suffix: str, device: str) -> None:
    """Writes a playable file, or for `.npy` the frames' bytes."""
    if suffix == ".npy":
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": clip.shape})
        file.writelines(frame.tobytes() for frame in clip.frames(device))
        return
    if suffix not in _ENCODERS:
        raise ValueError(f"a video is written as {', '.join(_ENCODERS)} or .npy, not as '{suffix}'")
    av = _av()
    container_format, codec, options = _ENCODERS[suffix]
    _, height, width, channels = clip.shape
    with av.open(file, "w", format=container_format) as container:
        stream = container.add_stream(codec, rate=clip.rate, options=options)
        stream.codec_context.height, stream.codec_context.width = height, width
        if codec == "ffv1":
            stream.codec_context.pix_fmt = "gray" if channels == 1 else "bgr0"
        else:
            stream.codec_context.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        for image in clip.frames(device):
            pixels = np.array(image[..., 0] if channels == 1 else image, order="C")
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(pixels, format="gray" if channels == 1 else "rgb24"))
            )
        container.mux(stream.encode())
