"""ArUco markers: their layout in print, and the poses of objects and of the camera that they give."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from footwork.errors import UserError, optional
from footwork.sim2real.runtime.vision.objects import Pose
from footwork.sim2real.runtime.vision.rig import Pinhole, Rig, camera_matrix, mapped

with optional("feetech"):
    import cv2

DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
CELLS = 6
"""Along a side, with the dark border."""


class Marker(NamedTuple):
    """An ArUco marker on a level plane, upright when seen from above with x to the right."""

    number: int
    side_m: float
    centre: tuple[float, float] = (0.0, 0.0)

    @property
    def corners(self) -> np.ndarray:
        """Its corners, (4, 2), in the order in which they are detected."""
        return np.array([(-1, 1), (1, 1), (1, -1), (-1, -1)]) * self.side_m / 2 + self.centre

    @property
    def dark_cells(self) -> np.ndarray:
        """The centre of each dark cell, (N, 2)."""
        rows, columns = np.nonzero(DICTIONARY.generateImageMarker(self.number, CELLS) == 0)
        offsets = np.column_stack([columns, CELLS - 1 - rows]) - (CELLS - 1) / 2
        return np.asarray(offsets * self.side_m / CELLS + self.centre)


class Sticker(NamedTuple):
    """A marker in two shades of an object's colour, by which a base policy still knows the object."""

    marker: Marker
    rgb: tuple[float, float, float]
    width_m: float
    height_m: float
    """Of the marker above the table, while the object lies on it."""
    offset_m: tuple[float, float, float] | None = None
    stays_down: bool = False
    """The object is never lifted, so its marker's height need not be estimated."""

    @property
    def offset(self) -> tuple[float, float, float]:
        """The marker's centre from the object's origin, in the object's axes."""
        return self.offset_m or (0.0, 0.0, self.height_m / 2)

    @property
    def dark_rgb(self) -> tuple[float, ...]:
        """The colour of the marker's dark cells."""
        return tuple(0.4 * x for x in self.rgb)


def stickers_of(rig: Rig) -> dict[str, Sticker]:
    """Make the sticker of each object that a rig tracks."""
    return {
        name: Sticker(Marker(x.marker, x.marker_m), x.rgb, x.width_m, x.height_m, x.offset_m)
        for name, x in rig.tracked.items()
    }


STICKERS = stickers_of(Rig())
SHEET_X_M = (0.0643, 0.2543)
"""The sheet lies before the arm, with its near edge against the two toes of the base."""
SHEET_HALF_WIDTH_M = 0.128
SHEET = tuple(
    Marker(10 + 5 * row + column, 0.034, (0.097 + 0.0645 * row, 0.051 * (column - 2)))
    for row in range(3)
    for column in range(5)
)
CROSSES = {"A": (0.19375, -0.102), "B": (0.19375, 0.102), "C": (0.12925, 0.0)}
"""On the sheet, for the fingertips to be put on."""

ON_TABLE_M = 0.01
"""An object that seems lower than this is on the table. A marker's range is less sure than its bearing."""
FEWEST_ON_SHEET = 6
_LEAST_TILT_DEG = 15
_NO_DISTORTION = np.zeros(5)


def detect(image: np.ndarray) -> dict[int, np.ndarray]:
    """Find the markers' (4, 2) corners in pixels, by number. One that is seen twice is left out."""
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_APRILTAG  # which fits whole edges
    red, green, blue = cv2.split(image)
    brightest = cv2.max(cv2.max(red, green), blue)  # in grey, a dark colour hardly differs from its marker
    corners, found, _ = cv2.aruco.ArucoDetector(DICTIONARY, settings).detectMarkers(brightest)
    numbers = [] if found is None else [int(number) for number in np.ravel(found)]
    squares = np.reshape(corners, (-1, 4, 2)).astype(float) - 0.5  # that method counts from a pixel's corner
    return {number: x for number, x in zip(numbers, squares) if numbers.count(number) == 1}


def locate_objects(
    image: np.ndarray, camera: Pinhole, stickers: Mapping[str, Sticker] = STICKERS
) -> dict[str, Pose]:
    """Estimate the pose of each object whose marker is in the image."""
    found, size = detect(image), (image.shape[0], image.shape[1])
    return {
        k: _pose(found[x.marker.number], x, camera, size)
        for k, x in stickers.items()
        if x.marker.number in found
    }


def _pose(corners: np.ndarray, sticker: Sticker, camera: Pinhole, size: tuple[int, int]) -> Pose:
    height_m = sticker.height_m
    if height_m and not sticker.stays_down:  # it may have been lifted
        square = np.column_stack([sticker.marker.corners, np.zeros(4)])
        matrix, method = camera.matrix(*size), cv2.SOLVEPNP_IPPE_SQUARE
        _, _, offset = cv2.solvePnP(square, corners, matrix, _NO_DISTORTION, flags=method)
        measured_m = camera.pos[2] + (camera.rotation.T @ offset.ravel())[2]
        height_m = measured_m if measured_m > height_m + ON_TABLE_M else height_m
    level = mapped(np.linalg.inv(camera.from_plane(*size, z_m=height_m)), corners)
    turn = (sticker.marker.corners @ [1, -1j]) @ (level @ [1, 1j])
    *aside, above_m = sticker.offset
    origin = complex(*level.mean(0)) - complex(*aside) * turn / abs(turn)
    return Pose((float(origin.real), float(origin.imag), height_m - above_m), float(np.angle(turn)))


def locate_camera(found: Mapping[int, np.ndarray], height: int, width: int) -> tuple[Pinhole, float]:
    """Calibrate the camera from the sheet's markers. Also gives the reprojection error in pixels."""
    seen = [marker for marker in SHEET if marker.number in found]
    if len(seen) < FEWEST_ON_SHEET:
        raise UserError(
            f"the camera sees {len(seen)} of the sheet's {len(SHEET)} markers, and needs {FEWEST_ON_SHEET}; "
            "lay the sheet before the arm, in good light, and turn the arm aside"
        )
    on_table = np.concatenate([marker.corners for marker in seen])
    points = np.column_stack([on_table, np.zeros(len(on_table))]).astype(np.float32)
    pixels = np.concatenate([found[marker.number] for marker in seen]).astype(np.float32)
    flags = cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_PRINCIPAL_POINT | cv2.CALIB_FIX_ASPECT_RATIO
    flags |= cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_K1 | cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3
    guess = camera_matrix(height, height, width)
    error_px, matrix, _, turns, shifts = cv2.calibrateCamera(
        [points], [pixels], (width, height), guess, _NO_DISTORTION.copy(), flags=flags
    )
    rotation = cv2.Rodrigues(turns[0])[0]
    pos, (_, down, ahead) = -rotation.T @ shifts[0].ravel(), rotation
    # From straight above, a longer lens further away gives the same picture.
    if not _LEAST_TILT_DEG < math.degrees(math.acos(np.clip(-ahead[2], -1, 1))) < 90 - _LEAST_TILT_DEG:
        raise UserError("the camera looks straight down or along the table; tilt it to about 45 degrees")
    pinhole = Pinhole(
        pos=pos.round(5).tolist(),
        looks_at=(pos - ahead * pos[2] / ahead[2]).round(5).tolist(),
        up=(-down).round(5).tolist(),
        fovy_deg=round(math.degrees(2 * math.atan(height / 2 / matrix[1, 1])), 3),
    )
    return pinhole, float(error_px)
