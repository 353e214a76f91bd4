"""A gamepad on this computer, through SDL, which knows the layouts of hundreds and needs no display."""

import math
import warnings
from typing import Any, Self

from footwork.errors import UserError, optional

DEAD_ZONE = 0.12


class Gamepad:
    """The first gamepad that is plugged in. While there is none, its sticks are centred."""

    def __init__(self, remedy: str = "leave out --gamepad") -> None:
        """`remedy` tells a user who has none what to do."""
        with optional("gamepad"), warnings.catch_warnings(action="ignore"):  # it says where its library is
            import sdl2
        self._sdl: Any = sdl2
        self._pad: Any = None
        self._down: set[str] = set()
        sdl2.SDL_SetHint(sdl2.SDL_HINT_NO_SIGNAL_HANDLERS, b"1")
        sdl2.SDL_SetHint(sdl2.SDL_HINT_JOYSTICK_ALLOW_BACKGROUND_EVENTS, b"1")
        if sdl2.SDL_InitSubSystem(sdl2.SDL_INIT_GAMECONTROLLER):
            raise UserError(f"gamepads cannot be read ({sdl2.SDL_GetError().decode()}); {remedy}")
        buttons = range(sdl2.SDL_CONTROLLER_BUTTON_MAX)
        self._buttons = {sdl2.SDL_GameControllerGetStringForButton(i).decode(): i for i in buttons}
        if not self._connected():
            self.__exit__()
            raise UserError(f"there is no gamepad; plug one into this computer, or {remedy}")

    def poll(self) -> tuple[tuple[float, ...], list[str]]:
        """Return the sticks as forward, left and turn, from -1 to 1, and the buttons just pressed."""
        sdl = self._sdl
        if not self._connected():
            return (0.0, 0.0, 0.0), []
        axes = (sdl.SDL_CONTROLLER_AXIS_LEFTY, sdl.SDL_CONTROLLER_AXIS_LEFTX, sdl.SDL_CONTROLLER_AXIS_RIGHTX)
        sticks = [-sdl.SDL_GameControllerGetAxis(self._pad, axis) / 32767 for axis in axes]
        down = {name for name, i in self._buttons.items() if sdl.SDL_GameControllerGetButton(self._pad, i)}
        pressed, self._down = sorted(down - self._down), down
        return tuple(map(_without_dead_zone, sticks)), pressed

    def right_stick_up(self) -> float:
        """The fourth axis, from -1 to 1, as of the last `poll`."""
        axis = self._sdl.SDL_CONTROLLER_AXIS_RIGHTY
        return _without_dead_zone(
            -self._sdl.SDL_GameControllerGetAxis(self._pad, axis) / 32767 * bool(self._pad)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sdl.SDL_GameControllerClose(self._pad)
        self._sdl.SDL_QuitSubSystem(self._sdl.SDL_INIT_GAMECONTROLLER)

    def _connected(self) -> bool:
        sdl = self._sdl
        sdl.SDL_GameControllerUpdate()
        sdl.SDL_FlushEvents(sdl.SDL_JOYAXISMOTION, sdl.SDL_FINGERDOWN - 1)  # nothing else takes them
        if self._pad and not sdl.SDL_GameControllerGetAttached(self._pad):
            sdl.SDL_GameControllerClose(self._pad)
            self._pad = None
        if not self._pad:
            found = next(filter(sdl.SDL_IsGameController, range(sdl.SDL_NumJoysticks())), None)
            self._pad = None if found is None else sdl.SDL_GameControllerOpen(found)
        return bool(self._pad)


def _without_dead_zone(deflection: float) -> float:
    return math.copysign(min(max(abs(deflection) - DEAD_ZONE, 0.0) / (1 - DEAD_ZONE), 1.0), deflection)
