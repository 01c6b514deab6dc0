"""Sound and video as ImageBind (arXiv 2305.05665) and Macaw-LLM (2306.09093) take them."""

from pathlib import Path

import numpy as np

from synth.curate.media.decoding import read_frames
from synth.curate.media.pixels import image_array, three_crops
from synth.curate.media.spectra import RATE, Floats, filterbank, padded

_CLIP_SECONDS, _PIECE_SECONDS = 2, 10
_FRAMES, _MEAN, _DEVIATION = 204, -4.268, 9.138
_MACAW_SAVED, _MACAW_USED = 120, [0, 20, 40, 60, 80, 119]


def _clip_starts(seconds: float, count: int) -> Floats:
    return np.linspace(0, max(seconds - _CLIP_SECONDS, 0), count)


def imagebind_sound(samples: Floats, in_pieces: bool) -> Floats:
    """Clips, one channel, 128 bins, and 204 frames (or 998 for a piece)."""
    if in_pieces:
        size = _PIECE_SECONDS * RATE
        banks = [filterbank(padded(samples[at:], size)) for at in range(0, len(samples), size)]
    else:
        starts = (int(start * RATE) for start in _clip_starts(len(samples) / RATE, 3))
        clips = (samples[at : at + _CLIP_SECONDS * RATE] for at in starts)
        banks = [padded(filterbank(clip - clip.mean()), _FRAMES) for clip in clips]
    return np.asarray((np.array(banks).transpose(0, 2, 1)[:, None] - _MEAN) / _DEVIATION)


def imagebind_video(path: Path, times: Floats, seconds: float) -> Floats:
    """5 clips by 3 crops, 3 colours, and each clip's first and last frame."""
    starts = _clip_starts(seconds, 5) - 1e-6
    firsts = np.minimum(times.searchsorted(starts), len(times) - 1)
    lasts = np.maximum(times.searchsorted(starts + _CLIP_SECONDS) - 1, firsts)
    crops = {at: three_crops(frame) for at, frame in read_frames(path, {*firsts, *lasts})}
    return np.concatenate(
        [np.stack([crops[a], crops[b]], 2) for a, b in zip(firsts, lasts, strict=True)]
    )


def macaw_video(path: Path, frames: int) -> Floats:
    """The 6 frames that it trains on, of the 120 that it saves."""
    if frames < _MACAW_SAVED:
        saved = np.sort(np.random.default_rng(0).integers(frames, size=_MACAW_SAVED))
    else:
        saved = np.append(np.arange(_MACAW_SAVED - 1) * (frames // _MACAW_SAVED), frames - 1)
    arrays = {at: image_array(frame) for at, frame in read_frames(path, set(saved[_MACAW_USED]))}
    return np.array([arrays[at] for at in saved[_MACAW_USED]])
