"""The limits and constants of `synth media`."""

from typing import Literal

from pydantic import Field

from synth.core.options import Options

Preset = Literal["imagebind", "macaw"]


class Preparing(Options):
    """How media files are checked, cut and converted."""

    min_seconds: float = Field(0.5, ge=0)
    """drop a shorter sound or video"""
    max_seconds: float = Field(3600, gt=0)
    """drop a longer one, unless it is cut"""
    min_side: int = Field(32, ge=0)
    """drop an image or video that is narrower or lower, in pixels"""
    max_megapixels: float = Field(50, gt=0)
    """drop a larger image or video without decoding it"""
    silence_db: float = Field(-60, le=0)
    """drop a sound whose loudest tenth of a second is below this"""
    duplicate_bits: int = Field(6, ge=-1, le=32)
    """compare the pixels of images whose 64-bit hashes are this near; -1 drops no copy"""
    clip_seconds: float | None = Field(None, ge=1, le=600)
    """cut a longer sound or video that has no text into files of this length"""
    max_memory_mb: int = Field(2048, ge=512)
    """for each worker, on Linux"""
    audio_layout: Literal["sampled", "pieces"] = "sampled"
    """imagebind: three clips of 2 s, or all of it in pieces of 10 s with the last one padded"""
    depth: str = "depth"
    """a word or pattern in the file's or folder's name that marks a depth map"""
    thermal: str = "thermal"
    """likewise, for a thermal image"""
    depth_unit: float = Field(0.001, gt=0)
    """metres for each step of a depth map's values"""
    depth_rotated: bool = False
    """its 16 bits are rotated left by 3, as in SUN RGB-D"""
    focal_length: float = Field(518.857901, gt=0)
    """the depth camera's, in pixels; the default is NYU's"""
    baseline: float = Field(0.075, gt=0)
    """the depth camera's, in metres; the default is the Kinect's"""
    depth_mean: float | None = None
    """of the disparity, over your data (default: each map's own)"""
    depth_deviation: float | None = Field(None, gt=0)
    """likewise"""
    thermal_mean: float = 0
    """taken from thermal values, which run from 0 to 1"""
    thermal_deviation: float = Field(1, gt=0)
    """what they are then divided by"""
    imu_rate: int = Field(400, ge=1, le=10_000)
    """samples a second in a clip of IMU data"""
