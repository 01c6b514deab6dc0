"""Cuts a long sound or video into files of one length. The last may be shorter."""

import wave
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av

from synth.curate.media.decoding import check_size, opened, streams_of, upright
from synth.curate.media.options import Preparing

_TICKS = 90_000  # in a second of video


def cut(path: Path, stem: Path, options: Preparing) -> list[tuple[Path, float]]:
    """Each clip's file and start. There are none if the file is short enough already."""
    with opened(path) as container:
        streams, length = streams_of(container), options.clip_seconds
        if not (length and streams) or 0 < (container.duration or 0) / av.time_base <= length:
            return []
        if "video" in streams:
            check_size(streams["video"].width, streams["video"].height, options)
        writing = _video_clips if "video" in streams else _sound_clips
        files = list(writing(container, streams, stem, length))
    return [(file, number * length) for number, file in files]


def _named(stem: Path, number: int, suffix: str) -> Path:
    return stem.with_name(f"{stem.name}-{number + 1:04}{suffix}")


def _sound_clips(
    container: Any, streams: dict[str, Any], stem: Path, length: float
) -> Iterator[tuple[int, Path]]:
    stream, waiting, number = streams["audio"], bytearray(), 0
    resampler = av.AudioResampler("s16", rate=stream.rate)
    size = round(length * stream.rate) * 2 * stream.channels
    for frame in chain(container.decode(stream), [None]):
        waiting += b"".join(part.to_ndarray().tobytes() for part in resampler.resample(frame))
        while len(waiting) >= (size if frame else 1):
            with wave.open(str(file := _named(stem, number, ".wav")), "wb") as clip:
                clip.setparams((stream.channels, 2, stream.rate, 0, "NONE", ""))
                clip.writeframes(waiting[:size])
            del waiting[:size]
            yield number, file
            number += 1


def _video_clips(
    container: Any, streams: dict[str, Any], stem: Path, length: float
) -> Iterator[tuple[int, Path]]:
    start, clips = (container.start_time or 0) / av.time_base, dict[int, _Clip]()
    reached = dict.fromkeys(streams, 0)  # by each stream; they are stored a little out of step
    with ExitStack() as stack:
        for frame in container.decode(*streams.values()):
            kind = "video" if isinstance(frame, av.VideoFrame) else "audio"
            time = max(frame.time - start, 0)
            reached[kind] = number = max(int(time / length + 1e-9), reached[kind])
            if number not in clips:
                clips[number] = _Clip(_named(stem, number, ".mp4"), streams)
                stack.callback(clips[number].close)
            clips[number].add(kind, frame, time - number * length)
            for old in (x for at, x in clips.items() if at < min(reached.values())):
                old.close()
    yield from ((number, clip.path) for number, clip in sorted(clips.items()) if clip.has_picture)


class _Clip:
    """An MP4 file being written, in H.264 and AAC, which trainers and browsers read."""

    def __init__(self, path: Path, streams: dict[str, Any]) -> None:
        self.path, self._source = path, streams
        self._file: Any = None
        self._early: list[Any] = []  # sound that came before the picture's size was known
        self.has_picture = False

    def add(self, kind: str, frame: Any, time: float) -> None:
        if kind == "video":
            frame = av.VideoFrame.from_image(upright(frame)) if frame.rotation else frame
            if not self.has_picture:
                self._open(frame.width, frame.height)
            frame.pts, frame.time_base = round(time * _TICKS), Fraction(1, _TICKS)
            frame.pict_type = av.video.frame.PictureType.NONE
            self._file.mux(self._streams["video"].encode(frame))
        else:
            frame.pts = None
            self._early.append(frame)
        while self.has_picture and self._early:
            self._file.mux(self._streams["audio"].encode(self._early.pop(0)))

    def _open(self, width: int, height: int) -> None:
        self._file, self.has_picture = av.open(str(self.path), "w"), True
        rate = self._source["video"].average_rate or 25
        video = self._file.add_stream("h264", rate, {"preset": "veryfast", "crf": "20"})
        video.width, video.height, video.pix_fmt = width // 2 * 2, height // 2 * 2, "yuv420p"
        video.codec_context.time_base, video.codec_context.thread_count = Fraction(1, _TICKS), 1
        self._streams = {"video": video}
        if "audio" in self._source:
            self._streams["audio"] = self._file.add_stream("aac", 44_100)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with file:
                for stream in self._streams.values():
                    file.mux(stream.encode(None))
