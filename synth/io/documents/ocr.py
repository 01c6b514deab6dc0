"""Reads a scanned page with the models inside RapidOCR's wheel. Nothing is downloaded."""

import math
import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from synth.core.errors import require
from synth.io.documents.page_layout import Page, TextLine

INSTALL = "They need the 'ocr' extra. In the Synth checkout, run: pip install \".[ocr]\""
_LONG_SIDE = 2000  # pixels; RapidOCR shrinks anything larger


def installed() -> bool:
    return all(map(find_spec, ("rapidocr", "onnxruntime")))


@cache
def _engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    rapidocr = require("rapidocr", "ocr")
    models = Path(rapidocr.__file__).parent / "models"
    # Without a path, RapidOCR fetches any model that is missing or outdated.
    paths = {
        f"{part}.model_path": str(max(models.glob(f"*_{part.lower()}_*.onnx")))
        for part in ("Det", "Cls", "Rec")
    }
    # Its check for upside-down lines turns upright ones over, and garbles them.
    settings = {"Global.log_level": "critical", "Global.use_cls": False}
    return rapidocr.RapidOCR(params=settings | paths)


def read_page(page: Any) -> Page:
    scale = _LONG_SIDE / max(page.get_size())
    result = _engine()(page.render(scale=scale).to_numpy())
    boxes = [(box / scale).tolist() for box in result.boxes] if result.txts else []
    # A box's height varies with its letters, so only a clear difference counts as another size.
    heights = [math.dist(box[0], box[3]) for box in boxes]
    lines = []
    for text, box, height in zip(result.txts or (), boxes, heights, strict=True):
        usual = median(heights)
        size = usual * 0.75 * (height / usual if height > usual * 1.5 else 1)
        middle = sum(y for _, y in box) / 4
        top, bottom = middle - size * 0.6, middle + size * 0.6
        if text.strip():
            lines.append(TextLine(text.strip(), box[0][0], box[2][0], top, bottom, round(size, 1)))
    return Page(lines, 0, page.get_height())
