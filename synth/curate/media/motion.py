"""A table of accelerometer and gyroscope readings, as clips on an even grid of time."""

import re
from datetime import datetime
from pathlib import Path

import numpy as np

from synth.core.records import Reject
from synth.curate.media.spectra import Floats
from synth.io.tables.table_reader import read_tables

CLIP_SECONDS = 5
_SENSORS = (
    r"(?:linear)?a(?:cc(?:l|el|elerometer|eleration)?)?|加速度计?",
    r"g(?:yr|yro|yroscope)?|angularvelocity|角速度|陀螺仪",
)
_CLOCK = re.compile("(?i)time|时间|^t$")
_UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_LONGEST_GAP = 10  # usual steps; a longer one is missing data, and is not bridged


def channels_in(header: list[str]) -> list[int] | None:
    """The columns of the accelerometer's X, Y and Z, and then of the gyroscope's."""
    names = [re.sub(r"[(\[].*|[\W_]", "", name.lower()) for name in header]
    wanted = (rf"(?:{sensor}){axis}|{axis}(?:{sensor})" for sensor in _SENSORS for axis in "xyz")
    found = [next((at for at, x in enumerate(names) if re.fullmatch(y, x)), -1) for y in wanted]
    return None if -1 in found else found


def read_motion(path: Path) -> tuple[Floats, Floats]:
    """Seconds from the first reading, and the six channels."""
    table = next(read_tables(path))
    clock = next((at for at, x in enumerate(table.header) if _CLOCK.search(x)), None)
    if (channels := channels_in(table.header)) is None or clock is None:
        raise Reject("unreadable", "it needs columns such as time, accel_x and gyro_z")
    rows = []
    for line, cells in table.rows:
        try:
            rows.append([_number(cells[at]) for at in (clock, *channels)])
        except ValueError:
            raise Reject("unreadable", f"line {line} has a reading that is no number") from None
    readings = np.array(rows).reshape(-1, 7)
    readings = readings[np.isfinite(readings[:, 0])]
    times, first = np.unique(readings[:, 0], return_index=True)
    if len(times) < 2:
        raise Reject("short_media", "it has under two readings")
    if len(times) < len(readings) / 2:
        raise Reject(
            "unreadable", f"most readings share a time: '{table.header[clock]}' is too coarse"
        )
    unit = _unit(table.header[clock], float(np.median(np.diff(times))))
    return (times - times[0]) * unit, readings[first, 1:].T


def _number(cell: str) -> float:
    """A cell as a number: seconds for a date with a time, and NaN if it is empty."""
    if ":" in cell:
        return datetime.fromisoformat(cell.strip()).timestamp()
    return float(cell.replace(",", ".") or "nan")


def _unit(name: str, step: float) -> float:
    """The clock's unit in seconds: as named, or else one for 5 to 5,000 readings a second."""
    named = re.search(r"[\W_](s|ms|[uµ]s|ns)\W*$", name.lower())
    fitting = [unit for unit in _UNITS.values() if 5 <= 1 / (step * unit) < 5000]
    if not (named or fitting):
        raise Reject("unreadable", f"the unit of '{name}' is unclear; end its name in (s) or (ms)")
    return _UNITS[named[1]] if named else fitting[0]


def motion_clips(times: Floats, channels: Floats, rate: int, centre: float | None) -> Floats:
    """One clip around `centre`, or else each that the readings half fill. What is missing is 0."""
    if centre is not None and not 0 <= centre <= times[-1]:
        raise Reject("short_media", f"its readings end before the row's time, {centre:g} s")
    count = round(times[-1] / CLIP_SECONDS) if centre is None else 1
    start = 0 if centre is None else centre - CLIP_SECONDS / 2
    if not count:
        raise Reject("short_media", f"its {times[-1]:.1f} s do not half fill a clip")
    grid = start + np.arange(count * CLIP_SECONDS * rate) / rate
    even = np.zeros((len(channels), len(grid)))
    for row, values in zip(even, channels, strict=True):
        if len(known := times[np.isfinite(values)]) > 1:
            gaps = np.diff(known)
            is_gap = gaps[np.clip(known.searchsorted(grid) - 1, 0, len(gaps) - 1)]
            row[:] = np.interp(grid, known, values[np.isfinite(values)], 0, 0)
            row[is_gap > _LONGEST_GAP * np.median(gaps)] = 0
    return even.reshape(len(channels), count, -1).transpose(1, 0, 2)
