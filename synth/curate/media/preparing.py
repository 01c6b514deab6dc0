"""What a worker does with one file: decode all of it, measure it, and write its arrays."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from synth.core.records import Reject, digest
from synth.curate.media import clips, decoding, motion, pixels, presets, spectra
from synth.curate.media.inputs import Part
from synth.curate.media.options import Preparing, Preset
from synth.curate.media.spectra import RATE, Floats
from synth.io.sources.paths import file_hash

ARRAYS, CLIPS = "arrays", "clips"


@dataclass
class Prepared:
    part: Part
    facts: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, str] = field(default_factory=dict)  # file names by modality
    image_hash: int | None = None
    start: float | None = None  # of a clip, in the file that it was cut from
    fault: Reject | None = None


@dataclass(frozen=True)
class Preparer:
    preset: Preset | None
    options: Preparing
    folder: Path

    def __call__(self, part: Part, may_cut: bool) -> list[Prepared]:
        """Check one file, or each clip that it is cut into, and write the arrays."""
        if sys.platform == "linux":
            import resource

            resource.setrlimit(resource.RLIMIT_DATA, (self.options.max_memory_mb << 20,) * 2)
        found = [whole := Prepared(part)]
        with _noting_faults(whole):
            if may_cut and part.modality in ("audio", "video") and self.options.clip_seconds:
                cut = clips.cut(part.path, self.folder / CLIPS / _stem(part), self.options)
                found = [Prepared(part._replace(path=x), start=at) for x, at in cut] or found
        for one in found if not whole.fault else ():
            with _noting_faults(one):
                for modality, array in self._arrays(one):
                    one.arrays[modality] = name = f"{_stem(one.part)}.{modality}.npy"
                    np.save(self.folder / ARRAYS / name, array.astype(np.float32))
        return found

    def _arrays(self, found: Prepared) -> Iterator[tuple[str, Floats]]:
        modality = found.part.modality
        if self.preset == "macaw" and modality not in ("image", "audio", "video"):
            raise Reject("unsupported_format", f"Macaw-LLM takes no {modality} data")
        if modality in ("audio", "video"):
            return self._sound_and_video(found)
        return self._motion(found) if modality == "imu" else self._picture(found)

    def _picture(self, found: Prepared) -> Iterator[tuple[str, Floats]]:
        image, modality = decoding.read_image(found.part.path, self.options), found.part.modality
        found.facts |= {"width": image.width, "height": image.height}
        found.image_hash = pixels.perceptual_hash(image)
        if self.preset and modality == "image":
            if pixels.is_deep(image):
                raise Reject(
                    "unsupported_format", "it has 16 or 32 bits; see --depth and --thermal"
                )
            yield modality, pixels.image_array(image)
        elif self.preset:
            convert = pixels.depth_array if modality == "depth" else pixels.thermal_array
            yield modality, convert(image, self.options)

    def _motion(self, found: Prepared) -> Iterator[tuple[str, Floats]]:
        times, channels = motion.read_motion(found.part.path)
        self._note_length(found, float(times[-1]))
        if times[-1] > self.options.max_seconds and found.part.time is None:
            raise Reject("too_large", f"it spans {times[-1]:,.0f} s; see --max-seconds")
        if self.preset:
            rate = self.options.imu_rate
            yield "imu", motion.motion_clips(times, channels, rate, found.part.time)

    def _sound_and_video(self, found: Prepared) -> Iterator[tuple[str, Floats]]:
        path, options, is_macaw = found.part.path, self.options, self.preset == "macaw"
        with decoding.opened(path) as container:
            kinds = set(decoding.streams_of(container))
        if found.part.modality not in kinds:
            raise Reject("unreadable", f"it has no {found.part.modality} track")
        samples = np.zeros(0, np.float32)
        if "audio" in kinds:
            samples = decoding.read_sound(path, options, is_mixed=self.preset != "imagebind")
        if found.part.modality == "audio":
            self._note_length(found, len(samples) / RATE)
            if (loudest := _loudest(samples)) < options.silence_db:
                heard = "first channel" if self.preset == "imagebind" else "channels' mean"
                raise Reject("silent", f"its {heard} is at most {loudest:.0f} dB; see --silence-db")
        else:
            times, seconds, (width, height) = decoding.frame_times(path, options)
            self._note_length(found, seconds)
            found.facts |= {"width": width, "height": height, "has_sound": bool(len(samples))}
            if is_macaw:
                yield "video", presets.macaw_video(path, len(times))
            elif self.preset:
                yield "video", presets.imagebind_video(path, times, seconds)
        if is_macaw:
            yield "audio", spectra.whisper_log_mel(samples) * bool(len(samples))  # 0 for no sound
        elif self.preset and len(samples) >= RATE // 40:
            yield "audio", presets.imagebind_sound(samples, options.audio_layout == "pieces")

    def _note_length(self, found: Prepared, seconds: float) -> None:
        found.facts["seconds"] = round(seconds, 3)
        if seconds < max(self.options.min_seconds, 0.025):
            raise Reject("short_media", f"{seconds:.2f} s; see --min-seconds")


@contextmanager
def _noting_faults(found: Prepared) -> Iterator[None]:
    try:
        yield
    except Reject as fault:
        found.fault = fault
    except MemoryError:
        found.fault = Reject("too_large", "it needs more than --max-memory-mb")
    except Exception as error:  # decoders raise many unrelated types
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        found.fault = Reject("unreadable", str(getattr(error, "strerror", None) or error)[:200])


def _stem(part: Part) -> str:
    return f"{part.path.stem[:60]}-{digest([file_hash(part.path), part.time], 4)}"


def _loudest(samples: Floats) -> float:
    tenth = RATE // 10
    tenths = spectra.padded(samples, -(-len(samples) // tenth) * tenth).reshape(-1, tenth)
    return float(20 * np.log10(max(tenths.std(1).max(), 1e-10)))
