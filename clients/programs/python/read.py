"""Reads a picture of text, with rapidocr. Arguments: the lines to draw."""

import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR

page = Image.new("RGB", (900, 80 * len(sys.argv)), "white")
for row, line in enumerate(sys.argv[1:]):
    ImageDraw.Draw(page).text((30, 40 + 80 * row), line, "black", ImageFont.load_default(36))
result = RapidOCR(params={"Global.log_level": "error"})(np.asarray(page))
print(" / ".join(result.txts))
# The boxes are in hundreds of pixels, so that they do not drown an error in the scores.
print(*result.scores, *result.boxes.ravel() / 100)
