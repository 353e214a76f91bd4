"""The markers as pages to print, true to size. Each fits both A4 and Letter paper."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import Circle, PathPatch, Rectangle
from matplotlib.path import Path

from footwork.errors import UserError
from footwork.sim2real.runtime.vision import markers
from footwork.sim2real.runtime.vision.markers import Marker, Sticker

PAGE_M = (0.21, 0.2794)
"""As wide as A4, and as long as Letter."""
_M_PER_INCH = 0.0254
_RULER_M = 0.1
_GAP_M = 0.014


def pdf(stickers: Mapping[str, Sticker] = markers.STICKERS) -> bytes:
    """Make the PDF of the calibration sheet and the stickers."""
    file = io.BytesIO()
    with PdfPages(file) as pages:
        pages.savefig(sheet_page())
        pages.savefig(sticker_page(stickers))
    return file.getvalue()


def sheet_page() -> Figure:
    """Draw the calibration sheet, whose x and y are those of the arm's base."""
    near_m = markers.SHEET_X_M[0]
    page, axes = _page(left_m=near_m - 0.012)
    for marker in markers.SHEET:
        _draw(axes, marker, (0, 0, 0))
    for name, (x, y) in markers.CROSSES.items():
        axes.plot(x, y, "k+", markersize=16, markeredgewidth=0.6)
        axes.text(x, y + 0.005, name, ha="center", size=9)
    axes.axvline(near_m, color="k", linewidth=0.6)
    axes.plot([near_m, near_m + 0.008], [0, 0], "k", linewidth=0.6)
    words = "Cut along this line. Lay it against both toes of the arm's base, with the tick between them."
    axes.text(near_m - 0.002, 0, words, rotation=90, ha="right", va="center", size=8)
    return page


def sticker_page(stickers: Mapping[str, Sticker] = markers.STICKERS) -> Figure:
    """Draw the objects' stickers in rows: a square for a body, and a disc for a target."""
    page, axes = _page(left_m=0.0)
    left_m, top_m, row_m = _GAP_M, 0.11, max((x.width_m for x in stickers.values()), default=0)
    for sticker in stickers.values():
        if left_m + sticker.width_m > PAGE_M[0] - _GAP_M / 2:
            left_m, top_m = _GAP_M, top_m - row_m - _GAP_M
        if top_m - row_m < -0.12:
            raise UserError("the stickers do not fit on one page; print them from two rig files")
        half = sticker.width_m / 2
        centre, style = (left_m + half, top_m - row_m / 2), {"color": sticker.rgb, "linewidth": 0}
        square = Rectangle((left_m, centre[1] - half), 2 * half, 2 * half)
        axes.add_patch(square if sticker.height_m else Circle(centre, half)).set(**style)
        _draw(axes, sticker.marker._replace(centre=centre), sticker.dark_rgb)
        left_m += sticker.width_m + _GAP_M
    axes.text(_GAP_M, 0.12, "Cut these out. A square goes on top of each object; a disc is a target.", size=9)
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
    cell = Marker(0, marker.side_m / markers.CELLS).corners
    shape = Path.make_compound_path_from_polys(marker.dark_cells[:, None] + cell)
    axes.add_patch(PathPatch(shape, facecolor=tuple(rgb), linewidth=0, snap=False))
