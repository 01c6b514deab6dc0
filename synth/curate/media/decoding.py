"""Reads images with Pillow, and sound and video with PyAV. What is too large is refused first."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageOps

from synth.core.records import Reject
from synth.curate.media.options import Preparing
from synth.curate.media.spectra import RATE, Floats

# No playlist or script, which could make FFmpeg open another file or an address.
_CONTAINERS = "wav,w64,flac,mp3,aac,ogg,aiff,amr,asf,mov,matroska,avi,flv,mpeg,mpegts"
_IMAGES = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")


def read_image(path: Path, options: Preparing) -> Image.Image:
    Image.MAX_IMAGE_PIXELS = None  # the size is checked here
    with Image.open(path, formats=_IMAGES) as image:
        check_size(*image.size, options)
        return ImageOps.exif_transpose(image)


def check_size(width: int, height: int, options: Preparing) -> None:
    if width * height > options.max_megapixels * 1e6:
        raise Reject("too_large", f"{width} by {height} pixels; see --max-megapixels")
    if min(width, height) < options.min_side:
        raise Reject("small_image", f"{width} by {height} pixels; see --min-side")


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        limits = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
        with av.open(file, container_options=limits) as container:
            yield container


def streams_of(container: Any) -> dict[str, Any]:
    """Its first sound track and first moving picture, by kind. A cover image is not one."""
    moving = (x for x in container.streams.video if not x.disposition & x.disposition.attached_pic)
    found = {"audio": next(iter(container.streams.audio), None), "video": next(moving, None)}
    return {kind: stream for kind, stream in found.items() if stream}


def read_sound(path: Path, options: Preparing, is_mixed: bool) -> Floats:
    """Samples at 16 kHz: the mean of the channels, or the first."""
    parts, length = [np.zeros(0, np.float32)], 0
    with opened(path) as container:
        stream, resampler = streams_of(container)["audio"], av.AudioResampler("fltp", rate=RATE)
        for frame in chain(container.decode(stream), [None]):
            for channels in (part.to_ndarray() for part in resampler.resample(frame)):
                parts.append(channels.mean(0) if is_mixed else channels[0].copy())
                length += channels.shape[1]
            _check_not_long(length / RATE, options)
        _check_whole(length / RATE, stream, container)
    if not np.isfinite(samples := np.concatenate(parts)).all():
        raise Reject("unreadable", "some of its samples are not numbers")
    return samples


def frame_times(path: Path, options: Preparing) -> tuple[Floats, float, tuple[int, int]]:
    """Decodes every frame. Gives their times from the first, the duration, and the size."""
    with opened(path) as container:
        stream, times = streams_of(container)["video"], list[float]()
        check_size(stream.width, stream.height, options)
        step = 1 / float(stream.average_rate or stream.guessed_rate or 25)
        for frame in container.decode(stream):
            times.append(len(times) * step if frame.time is None else frame.time)
            _check_not_long(times[-1] - times[0], options)
        if not times:
            raise Reject("unreadable", "it has no frame")
        seconds = max(times) - min(times) + step
        _check_whole(seconds, stream, container)
        size = (frame.height, frame.width) if frame.rotation % 180 else (frame.width, frame.height)
        return np.sort(times) - min(times), seconds, size


def read_frames(path: Path, numbers: Collection[int]) -> Iterator[tuple[int, Image.Image]]:
    with opened(path) as container:
        frames = container.decode(streams_of(container)["video"])
        for number, frame in zip(range(max(numbers) + 1), frames, strict=False):
            if number in numbers:
                yield number, upright(frame)


def upright(frame: Any) -> Image.Image:
    image: Image.Image = frame.to_image()
    return image.rotate(frame.rotation, expand=True)


def _check_not_long(seconds: float, options: Preparing) -> None:
    if seconds > options.max_seconds:
        raise Reject("too_large", f"over {options.max_seconds:g} s; see --clip-seconds")


def _check_whole(seconds: float, stream: Any, container: Any) -> None:
    """Reject a file that ends well before its stated length, which in an MP3 may be a guess."""
    stated = float((stream.duration or 0) * (stream.time_base or 0))
    if seconds < 0.9 * stated - 0.5 and container.format.name not in ("mp3", "aac"):
        raise Reject("unreadable", f"it ends after {seconds:.1f} of its {stated:.1f} s")
