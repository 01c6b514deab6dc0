"""Images, video frames, depth maps and thermal images as arrays of 224 by 224."""

import math
from typing import Any

import numpy as np
from PIL import Image
from scipy import fft, ndimage

from synth.core.records import Reject
from synth.curate.media.options import Preparing
from synth.curate.media.spectra import Floats

SIDE = 224
_LONGEST_RESIZED = 16 * SIDE  # of a longer strip, only the part that is kept is resized
_CLIP_MEAN = np.array([0.48145466, 0.4578275, 0.40821073])[:, None, None]
_CLIP_DEVIATION = np.array([0.26862954, 0.26130258, 0.27577711])[:, None, None]
_NEAREST, _FARTHEST = 0.01, 50  # metres


def image_array(image: Image.Image) -> Floats:
    """The middle square, standardised as CLIP takes it."""
    return _standardised(_square(image.convert("RGB")).transpose(2, 0, 1))


def three_crops(frame: Image.Image) -> Floats:
    """Squares from both ends and the middle of a frame, resized with no antialiasing."""
    pixels = np.asarray(frame).transpose(2, 0, 1)
    width, height = _fitted(frame.size)
    step = np.array([1, frame.height / height, frame.width / width])
    spare, crops = max(width, height) - SIDE, []
    for at in (0, math.ceil(spare / 2), spare):
        offset = (np.array([0, 0, at] if width > height else [0, at, 0]) + 0.5) * step - 0.5
        crop = np.empty((3, SIDE, SIDE), np.float32)
        ndimage.affine_transform(pixels, step, offset, output=crop, order=1, mode="nearest")
        crops.append(_standardised(crop))
    return np.array(crops)


def depth_array(image: Image.Image, options: Preparing) -> Floats:
    """Standardised disparity, with each hole given its nearest measured value."""
    if image.mode not in ("I", "I;16", "I;16B", "F"):
        raise Reject("not_depth", f"its pixels are {image.mode}; see --depth")
    values = np.asarray(image)
    if options.depth_rotated:
        values = (bits := values.astype(np.uint16)) >> 3 | bits << 13
    if (holes := ~(np.isfinite(values) & (values > 0))).all():
        raise Reject("not_depth", "no pixel has a distance")
    nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    metres = np.clip(values[tuple(nearest)] * options.depth_unit, _NEAREST, _FARTHEST)
    whole = (options.baseline * options.focal_length / metres).astype(np.float32)
    disparity = _square(Image.fromarray(whole))[None]
    mean = disparity.mean() if options.depth_mean is None else options.depth_mean
    return np.asarray((disparity - mean) / (options.depth_deviation or disparity.std() or 1))


def thermal_array(image: Image.Image, options: Preparing) -> Floats:
    most = 65535 if is_deep(image) else 255
    grey = np.asarray(image if is_deep(image) else image.convert("L"), np.float32) / most
    square = _square(Image.fromarray(grey)).clip(0, 1)[None]
    return np.asarray((square - options.thermal_mean) / options.thermal_deviation)


def is_deep(image: Image.Image) -> bool:
    """Whether it has one channel of over 8 bits, which Pillow would clip to white."""
    return image.mode.startswith(("I", "F"))


def perceptual_hash(image: Image.Image) -> int:
    """Which of its 64 lowest frequencies are above their median."""
    small = np.asarray(image.convert("F").resize((32, 32), Image.Resampling.LANCZOS))
    low = fft.dctn(small.astype(np.float64))[:8, :8].round(3)
    return int.from_bytes(np.packbits(low > np.median(low)).tobytes())


def _fitted(size: tuple[int, int]) -> tuple[int, int]:
    width, height = (length * SIDE // min(size) for length in size)
    return width, height


def _square(image: Image.Image) -> Any:
    width, height = _fitted(image.size)
    top, left = (height - SIDE) // 2, (width - SIDE) // 2
    if max(width, height) > _LONGEST_RESIZED:  # the same but for rounding
        across, down = image.width / width, image.height / height
        box = (left * across, top * down, (left + SIDE) * across, (top + SIDE) * down)
        return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box))
    resized = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
    return resized[top : top + SIDE, left : left + SIDE]


def _standardised(pixels: Any) -> Floats:
    return np.asarray((pixels / 255 - _CLIP_MEAN) / _CLIP_DEVIATION)
