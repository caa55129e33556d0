import json
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from reference import relative_error
from tenfold import _video
from tenfold.cli import main

av = pytest.importorskip("av")

RATE = Fraction(30000, 1001)


def write_clip(name, frames, codec="ffv1", pixel_format=None):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, rate=RATE)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.codec_context.pix_fmt = pixel_format or ("gray" if frames.ndim == 3 else "bgr0")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray" if frames.ndim == 3 else "rgb24")))
        container.mux(stream.encode())


def read_clip(name, pixel_format):
    with av.open(name) as container:
        frames = [frame.to_ndarray(format=pixel_format) for frame in container.decode(video=0)]
        return np.stack(frames), container.streams.video[0].average_rate


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_video, "GROUP_FRAMES", 16)
    t, y, x, channel = np.ogrid[:41, :45, :64, :3]
    return (120 + 60 * np.sin(0.1 * y + channel) + 60 * np.exp(-((x - t) ** 2 + (y - 20) ** 2) / 60)).astype(np.uint8)


@pytest.mark.parametrize("grey", [False, True])
def test_a_clip_comes_back_playable(frames, capsys, device, grey):
    frames, pixel_format = (frames[..., 0].copy(), "gray") if grey else (frames, "rgb24")
    write_clip("in.avi", frames)
    assert main(f"compress in.avi clip.npz --format tubal --tol 0.02 --device {device} --json".split()) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["ratio_to_raw"] == frames.size / Path("clip.npz").stat().st_size
    for name in ("out.npy", "out.avi", "out.mkv", "out.mp4"):
        assert main(f"decompress clip.npz {name} --device {device}".split()) == 0
    rebuilt = np.load("out.npy").reshape(frames.shape)
    assert relative_error(rebuilt, frames) <= 0.02
    assert relative_error(rebuilt, frames) == pytest.approx(report["error"], rel=0.05)
    assert -20 * np.log10((rebuilt - 1.0 * frames).std() / 255) == pytest.approx(report["psnr_db"], abs=0.5)
    for name in ("out.avi", "out.mkv", "out.mp4"):
        played, rate = read_clip(name, pixel_format)
        assert relative_error(played, rebuilt) <= (0.02 if name == "out.mp4" else 0)
        assert rate == pytest.approx(RATE, rel=1e-4)
    assert main(["info", "clip.npz", "--plot", "ranks.png"]) == 0


@pytest.mark.parametrize(("name", "codec"), [("in.mp4", "libx264"), ("in.avi", "mpeg4"), ("in.mkv", "libx264")])
def test_a_damaged_clip_is_refused(frames, capsys, name, codec):
    write_clip(name, frames[:, :44].copy(), codec, "yuv420p")
    assert main(f"compress {name} whole.npz --tol 0.1".split()) == 0
    whole = Path(name).read_bytes()
    for damaged in (whole[: len(whole) * 3 // 4], b"not a video", b""):
        Path(name).write_bytes(damaged)
        assert main(f"compress {name} out.npz --tol 0.1".split()) == 1
        assert re.search(f"{name} is (damaged|truncated)", capsys.readouterr().err)
        assert not Path("out.npz").exists()


def test_refusals(frames, capsys):
    write_clip("in.avi", frames)
    write_clip("deep.mkv", frames, pixel_format="yuv444p10le")
    assert main(["compress", "in.avi", "clip.npz", "--tol", "0.1"]) == 0
    for command, message in [
        ("compress in.avi x.npz --tol 0.1 --format tt", "needs --format tubal"),
        ("compress in.avi in.avi --tol 0.1 --force", "is the input"),
        ("compress absent.mp4 x.npz --tol 0.1", "No such file"),
        ("compress deep.mkv x.npz --tol 0.1", "more than 8 bits"),
        ("decompress clip.npz x.txt", "is written as"),
        ("decompress clip.npz x.npy --slice 1", "rebuilt whole"),
    ]:
        assert main(command.split()) == 1
        assert message in capsys.readouterr().err


def test_version_2_opens(tmp_path):
    saved = Path(__file__).parent / "saved" / "tubal-video-version-2.npz"
    assert main(["decompress", str(saved), str(tmp_path / "frames.npy")]) == 0
    assert np.array_equal(np.load(tmp_path / "frames.npy"), 10 * np.arange(24).reshape(2, 3, 4, 1))
