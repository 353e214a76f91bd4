"""Keys and a gamepad, turned into commands and actions."""

from contextlib import contextmanager

import pytest

from footwork.errors import UserError
from footwork.sim2real.runtime.gamepad import Gamepad
from footwork.workflows.playing_controls import Controls
from tests.runtime.bench import toy, toy_arm

STILL = [0.0, 0.0, 0.0]


def actions(controls):
    return [controls.actions.get() for _ in range(controls.actions.qsize())]


def test_a_key_steers_while_it_repeats_and_cruise_keeps_its_command():
    controls = Controls(toy().info, None, None)  # each command is from -0.4 to 0.6
    assert controls.command(0.0, [0.3, 0.3, 0.3]) is None
    controls.type("5w")
    assert controls.command(0.1, [0.3, 0.3, 0.3]) == pytest.approx([0.3, 0, 0])
    assert controls.command(1.0, [0.3, 0, 0]) == STILL
    controls.command(1.1, STILL)
    controls.type("scQ")
    assert controls.command(1.2, STILL) == pytest.approx([-0.2, 0, 0.3])
    assert controls.command(9.0, [-0.2, 0, 0.3]) == pytest.approx([-0.2, 0, 0])
    controls.type("z")
    assert controls.command(9.1, [-0.2, 0, 0]) == STILL
    controls.type("t")
    assert controls.command(9.2, STILL) is None


def test_a_window_holds_several_keys_on_top_of_a_given_command():
    controls = Controls(toy().info, [0.5, 0, 0], None)
    controls.keys_down = frozenset("dq")
    assert controls.command(0.0, STILL) == pytest.approx([0.5, -0.16, 0.24])


def test_a_goal_is_nudged_from_where_the_task_left_it_and_stays_in_range():
    controls = Controls(toy_arm().info, None, None)  # each is from 0.1 to 0.3
    assert controls.command(0.0, [0.15, 0.25, 0.3]) is None
    controls.type("wq")
    assert controls.command(0.1, [0.15, 0.25, 0.3]) == pytest.approx([0.154, 0.25, 0.3])
    assert controls.command(5.0, [0.154, 0.25, 0.3]) == pytest.approx([0.154, 0.25, 0.3])


def test_arrows_push_and_other_escape_sequences_do_nothing():
    controls = Controls(toy().info, None, None)
    controls.type("\x1b[A\x1bOD\x1b[1;5D\x1bOQ\x1b[15~é\nR px")
    assert actions(controls) == ["up", "left", "reset", "pause", "push", "quit"] and not controls.steered


@contextmanager
def virtual_gamepad(sdl):
    """SDL's own, which goes through its mappings as a real one does."""
    sdl.SDL_InitSubSystem(sdl.SDL_INIT_GAMECONTROLLER)
    try:
        if sdl.SDL_NumJoysticks():
            pytest.skip("a real gamepad is plugged in")
        with pytest.raises(UserError, match="there is no gamepad"):
            Gamepad()
        yield sdl.SDL_JoystickOpen(
            sdl.SDL_JoystickAttachVirtual(sdl.SDL_JOYSTICK_TYPE_GAMECONTROLLER, 6, 15, 0)
        )
    finally:
        sdl.SDL_QuitSubSystem(sdl.SDL_INIT_GAMECONTROLLER)


@pytest.mark.filterwarnings("ignore:Using SDL2 binaries")
def test_a_gamepad_steers_pushes_and_lets_go_when_it_is_unplugged():
    sdl = pytest.importorskip("sdl2")
    with virtual_gamepad(sdl) as stick, Gamepad() as gamepad:
        controls = Controls(toy().info, None, gamepad)
        sdl.SDL_JoystickSetVirtualAxis(
            stick, sdl.SDL_CONTROLLER_AXIS_LEFTX, 2000
        )  # a stick that is off centre
        assert controls.command(0.0, STILL) is None
        sdl.SDL_JoystickSetVirtualAxis(stick, sdl.SDL_CONTROLLER_AXIS_LEFTY, -32768)  # away from the hands
        sdl.SDL_JoystickSetVirtualAxis(stick, sdl.SDL_CONTROLLER_AXIS_RIGHTX, 32767)  # to the right
        for button in (sdl.SDL_CONTROLLER_BUTTON_B, sdl.SDL_CONTROLLER_BUTTON_DPAD_LEFT):
            sdl.SDL_JoystickSetVirtualButton(stick, button, 1)
        for now_s in (0.1, 0.2):
            assert controls.command(now_s, STILL) == pytest.approx([0.6, 0, -0.4])
        assert actions(controls) == ["reset", "left"]
        sdl.SDL_JoystickDetachVirtual(0)
        assert controls.command(0.3, STILL) == STILL
