"""The palette. A thing has the same colour in the 3D view and in its plot."""

import colorsys

Rgb = tuple[int, int, int]

BACKGROUND: Rgb = (20, 24, 33)
GROUND: Rgb = (92, 104, 126)
SHADOW: Rgb = (62, 71, 89)
TRAIL: Rgb = (170, 182, 204)
SCAN: Rgb = (255, 226, 150)
COMMANDED: Rgb = (255, 196, 61)
ACTUAL: Rgb = (72, 202, 255)
LIMIT: Rgb = (205, 210, 220)  # of several joints; one joint's own has its colour
GHOST_ALPHA = 0.2  # low, since the shapes of a link overlap and add up
FINDINGS: dict[str, Rgb] = {"error": (255, 80, 80), "warning": (255, 122, 107), "note": (110, 168, 255)}

_SERIES: list[Rgb] = [
    (255, 122, 107),
    (87, 217, 163),
    (178, 148, 255),
    (255, 170, 220),
    (110, 168, 255),
    (214, 222, 96),
    (255, 166, 77),
]


def series(index: int) -> Rgb:
    """Return the colour of the nth series of a plot."""
    if index < len(_SERIES):
        return _SERIES[index]
    # Steps of the golden ratio keep any number of hues apart.
    red, green, blue = colorsys.hsv_to_rgb(index * 0.618 % 1, 0.35 + 0.4 * (index % 2), 235)
    return int(red), int(green), int(blue)


def dimmed(colour: Rgb) -> Rgb:
    """Return a darker shade of a colour."""
    red, green, blue = (int(0.55 * channel) for channel in colour)
    return red, green, blue
