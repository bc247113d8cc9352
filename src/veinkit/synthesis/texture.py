"""The texture of the unrolled skin, on which a synthetic finger's anatomy is defined.

Its columns run from the fingertip to the hand, and its rows run around the finger.
"""

TEXTURE_HEIGHT = 128
TEXTURE_WIDTH = 320
TEXTURE_SHAPE = (TEXTURE_HEIGHT, TEXTURE_WIDTH)
PIXELS_PER_MM = 3.0
PIXELS_PER_RADIAN = 26.0
