"""The markers as pages to print, true to size. Each fits both A4 and Letter paper."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import Circle, PathPatch, Rectangle
from matplotlib.path import Path

from footwork.sim2real.runtime.vision import patterns
from footwork.sim2real.runtime.vision.objects import TARGET
from footwork.sim2real.runtime.vision.patterns import Marker

PAGE_M = (0.21, 0.2794)
"""As wide as A4, and as long as Letter."""
_M_PER_INCH = 0.0254
_RULER_M = 0.1


def pdf() -> bytes:
    file = io.BytesIO()
    with PdfPages(file) as pages:
        pages.savefig(sheet_page())
        pages.savefig(sticker_page())
    return file.getvalue()


def sheet_page() -> Figure:
    """Its x and y are the arm's."""
    near_m = patterns.SHEET_X_M[0]
    page, axes = _page(left_m=near_m - 0.012)
    for marker in patterns.SHEET:
        _draw(axes, marker, (0, 0, 0))
    for name, (x, y) in patterns.CROSSES.items():
        axes.plot(x, y, "k+", markersize=16, markeredgewidth=0.6)
        axes.text(x, y + 0.005, name, ha="center", size=9)
    axes.axvline(near_m, color="k", linewidth=0.6)
    axes.plot([near_m, near_m + 0.008], [0, 0], "k", linewidth=0.6)
    words = "Cut along this line. Lay it against both toes of the arm's base, with the tick between them."
    axes.text(near_m - 0.002, 0, words, rotation=90, ha="right", va="center", size=8)
    return page


def sticker_page() -> Figure:
    page, axes = _page(left_m=0.0)
    for i, (name, sticker) in enumerate(patterns.STICKERS.items()):
        centre, half = np.array([0.035 + 0.04 * i + 0.015 * (name == TARGET), 0.05]), sticker.width_m / 2
        if name == TARGET:
            axes.add_patch(Circle(tuple(centre), half, color=sticker.rgb, linewidth=0))
        else:
            axes.add_patch(
                Rectangle(tuple(centre - half), 2 * half, 2 * half, color=sticker.rgb, linewidth=0)
            )
        _draw(axes, sticker.marker._replace(centre=tuple(centre)), sticker.dark_rgb)
    axes.text(
        0.02, 0.0, "Cut these out. A square goes on top of each 25 mm cube; the disc is the target.", size=9
    )
    return page


def _page(left_m: float) -> tuple[Figure, Axes]:
    width_m, height_m = PAGE_M
    page = Figure(figsize=(width_m / _M_PER_INCH, height_m / _M_PER_INCH))
    axes = page.add_axes((0, 0, 1, 1), xlim=(left_m, left_m + width_m), ylim=(-height_m / 2, height_m / 2))
    axes.set_axis_off()
    start_m, y_m = left_m + 0.055, -height_m / 2 + 0.009
    axes.plot([start_m, start_m + _RULER_M], [y_m, y_m], "k|-", linewidth=0.6)
    axes.text(start_m + _RULER_M / 2, y_m + 0.001, "100 mm, if printed at actual size", ha="center", size=8)
    return page, axes


def _draw(axes: Axes, marker: Marker, rgb: Sequence[float]) -> None:
    """As one shape, so that no seams show between its cells."""
    cell = Marker(0, marker.side_m / patterns.CELLS).corners
    shape = Path.make_compound_path_from_polys(marker.dark_cells[:, None] + cell)
    axes.add_patch(PathPatch(shape, facecolor=tuple(rgb), linewidth=0, snap=False))
