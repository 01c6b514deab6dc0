"""Sound at 16 kHz as Kaldi's filterbank, and as Whisper's log-mel spectrogram."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
RATE, _FRAME, _HOP = 16_000, 400, 160


def filterbank(samples: Floats, bins: int = 128) -> Floats:
    """Frames by bins, with a Hann window, no dither, and otherwise Kaldi's defaults."""
    frames = sliding_window_view(samples.astype(np.float64), _FRAME)[::_HOP]
    frames = frames - frames.mean(1, keepdims=True)
    frames -= 0.97 * np.concatenate([frames[:, :1], frames[:, :-1]], 1)
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME), 512)) ** 2

    def mel(hertz: Any) -> Any:
        return 1127 * np.log1p(hertz / 700)

    edges = np.linspace(mel(20), mel(RATE / 2), bins + 2)
    energies = power @ _triangles(mel(np.fft.rfftfreq(512, 1 / RATE)), edges).T
    logs: Floats = np.log(np.maximum(energies, np.finfo(np.float32).eps))
    return logs


def whisper_log_mel(samples: Floats) -> Floats:
    """80 bins by 3,000 frames, of the first 30 seconds."""
    samples = np.pad(padded(samples, 30 * RATE).astype(np.float64), _FRAME // 2, "reflect")
    frames = sliding_window_view(samples, _FRAME)[::_HOP][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME + 1)[:-1])) ** 2
    # Slaney's scale is linear up to 1,000 Hz, which is 15 mel, and logarithmic above.
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, 80 + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    filters = _triangles(np.fft.rfftfreq(_FRAME, 1 / RATE), edges)
    logs = np.log10(np.maximum(2 / (edges[2:] - edges[:-2])[:, None] * filters @ power.T, 1e-10))
    scaled: Floats = (np.maximum(logs, logs.max() - 8) + 4) / 4
    return scaled


def padded(samples: Floats, length: int) -> Floats:
    """Cut, or filled with zeros, along its first axis."""
    filled = np.zeros((length, *samples.shape[1:]), samples.dtype)
    filled[: len(samples)] = samples[:length]
    return filled


def _triangles(points: Floats, edges: Floats) -> Floats:
    peaks = np.eye(len(edges))[1:-1]
    return np.array([np.interp(points, edges, peak) for peak in peaks])
