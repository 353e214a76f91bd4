"""The markers as pages to print, true to size. Each fits both A4 and Letter paper."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import Circle, PathPatch, Rectangle
from matplotlib.path import Path

from footwork.sim2real.runtime.vision import markers
from footwork.sim2real.runtime.vision.markers import Marker, Sticker

PAGE_M = (0.21, 0.2794)
"""As wide as A4, and as long as Letter."""
_M_PER_INCH = 0.0254
_RULER_M = 0.1
_GAP_M = 0.014
_TOP_M, _BOTTOM_M = 0.11, -0.12


def pdf(stickers: Mapping[str, Sticker] = markers.STICKERS) -> bytes:
    """Make the PDF of the calibration sheet and the stickers."""
    file = io.BytesIO()
    with PdfPages(file) as pages:
        pages.savefig(sheet_page())
        for some in _by_page(stickers):
            pages.savefig(sticker_page(some))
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
    """Draw the objects' stickers, which must fit on one page: a disc for a mark on the table, or a square."""
    page, axes = _page(left_m=0.0)
    top_m = _TOP_M
    for name, sticker in stickers.items():
        half = sticker.width_m / 2
        centre, style = (_GAP_M + half, top_m - half), {"facecolor": sticker.rgb, "linewidth": 0}
        square = Rectangle((_GAP_M, centre[1] - half), 2 * half, 2 * half)
        axes.add_patch(square if sticker.height_m else Circle(centre, half)).set(**style)
        _draw(axes, sticker.marker._replace(centre=centre), sticker.dark_rgb)
        words = caption(name, sticker).replace(": ", ":\n", 1).replace("$", r"\$")
        axes.text(1.5 * _GAP_M + 2 * half, centre[1], words, va="center", size=8)
        top_m -= sticker.width_m + _GAP_M
    words = "Cut these out, and stick each on level, with the page's right along the object's x axis."
    axes.text(_GAP_M, _TOP_M + 0.01, words, size=9)
    return page


def caption(name: str, sticker: Sticker) -> str:
    """Say where a sticker goes on its object."""
    x, y, z = (f"{1000 * length:zg}" for length in sticker.offset)
    return f"{name}, marker {sticker.marker.number}: its centre is at x {x}, y {y}, z {z} mm from the origin"


def _by_page(stickers: Mapping[str, Sticker]) -> list[dict[str, Sticker]]:
    pages: list[dict[str, Sticker]] = [{}]
    for name, sticker in stickers.items():
        if sum(x.width_m + _GAP_M for x in pages[-1].values()) + sticker.width_m > _TOP_M - _BOTTOM_M:
            pages.append({})
        pages[-1][name] = sticker
    return pages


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
