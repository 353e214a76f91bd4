"""The operator's controls in `footwork play`: the runtime's keys for steering, and more for a simulation."""

import math
import queue
import re
from collections.abc import Sequence

from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.runtime.commands import COMMAND_KEYS, SWITCH_KEY, Keyboard, stick_to_command
from footwork.sim2real.runtime.driver import Signal, Switch
from footwork.sim2real.runtime.gamepad import Gamepad
from footwork.sim2real.runtime.inputs import Tick
from footwork.sim2real.runtime.link import Job

ARROWS = {"up": "\x1b[A", "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D"}
PUSH_ANGLES = {"up": 0.0, "left": math.pi / 2, "down": math.pi, "right": -math.pi / 2}
"""The direction of each arrow's push, from the robot's heading."""
ACTION_KEYS = {"p": "push", "r": "reset", " ": "pause", "x": "quit"} | {k: x for x, k in ARROWS.items()}
BUTTON_KEYS = {"a": "p", "b": "r", "x": "c", "y": "t", "leftshoulder": "z", "start": " ", "back": "x"}
BUTTON_KEYS |= {"rightshoulder": "n", "rightstick": "u"}
BUTTON_KEYS |= {f"dp{name}": key for name, key in ARROWS.items()}
INSTRUCTION_KEY = "i"
_KEY = re.compile(r"\x1b(?:\[[\d;]*|O)?.?|.", re.DOTALL)
_SWEEP_S = 2.0  # a stick takes this long to move a command with no time-out value over its whole range


class Controls(Keyboard):
    """Turns keys and a gamepad into the policy's command, and into actions such as a push or a reset."""

    def __init__(self, info: PolicyInfo, held: Sequence[float] | None, gamepad: Gamepad | None) -> None:
        """`held` is the command for when no key is down."""
        self.steered = held is not None
        """Whether the operator gives the commands. Otherwise the task does."""
        self._current: dict[str, float] = {}
        super().__init__(info)
        self.actions: queue.SimpleQueue[str] = queue.SimpleQueue()
        """The values of `ACTION_KEYS` that are still to be acted on."""
        self.orders: queue.SimpleQueue[Signal | Switch] = queue.SimpleQueue()
        """The switches and recoveries that are still to be passed on."""
        self.instructions: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        """The typed instructions that are still to be given. None asks for the task's own again."""
        self.takes_instructions = False
        self.draft: str | None = None
        """The instruction that is being typed, during which keys do nothing else."""
        self.job: Job | None = None
        """Where several policies take turns, their job. `info` then has the commands of all."""
        self.keys_down: frozenset[str] = frozenset()
        """The steering keys that are down in a window, which unlike a terminal knows of several at once."""
        self._commands, self._gamepad = info.commands, gamepad
        self._current, self._read_s = dict(self._idle), math.inf
        if held is not None:
            self._current |= zip(self._idle, held)
            self._idle = dict(self._current)
            self._post({})

    def running(self, info: PolicyInfo) -> None:
        """Of several policies, say which runs, since the digits play its clips if it has any."""
        self._clips = len(info.clips)

    def legend(self) -> list[tuple[str, str]]:
        """List the keys that do something for this policy, each with its meaning."""
        rows = [(" ".join(pair), x.name) for pair, x in self._by_keys.items() if not self._clips]
        if self._clips > 1:
            rows.append((f"1-{min(self._clips, 9)}", "play a clip"))
        elif rows and any(x.on_timeout is not None for x in self._commands):
            rows += [("1-9", "speed"), ("c", "cruise"), ("z", "stop")]
        rows += [("t", "random commands")] * bool(self._commands)
        if self.job and len(self.job.choices) > 1:
            rows += [("n", "next policy"), (f"{SWITCH_KEY} 1-{len(self.job.choices)}", "that policy")]
        rows += [("u", "get up")] * bool(self.job and self.job.recovers)
        rows += [(INSTRUCTION_KEY, "type an instruction")] * self.takes_instructions
        return [*rows, ("arrows p", "push"), ("r", "reset"), ("space", "pause"), ("x", "quit")]

    def type(self, text: str) -> Sequence[Signal]:
        for key in _KEY.findall(text.replace("\x1bO", "\x1b[")):
            if self.draft is not None:
                self.draft = self._edited(self.draft, key)
                continue
            key = key if len(key) > 1 else key.lower()
            if key == INSTRUCTION_KEY and self.takes_instructions:
                self.draft = ""
            elif key in ACTION_KEYS:
                self.actions.put(ACTION_KEYS[key])
            elif key == "t":
                self.steered = not self.steered
            elif key in ("c", "z"):
                stopped = {x.name: x.on_timeout for x in self._commands if x.on_timeout is not None}
                self._idle = self._current | (stopped if key == "z" else {})
                self._post(self._idle)
            else:
                for order in super().type(key):
                    if order not in (Signal.RUN, Signal.STAND):
                        self.orders.put(order)
        return ()

    def command(self, now_s: float, current: Sequence[float]) -> list[float] | None:
        """Return the operator's command, or None while the task gives them. `current` is the robot's now."""
        self._current = dict(zip(self._idle, current))
        if not self.steered:  # a goal is then nudged from where the task left it
            self._idle |= {x.name: self._current[x.name] for x in self._commands if x.on_timeout is None}
        deflections = self._deflections()
        elapsed_s, self._read_s = max(now_s - self._read_s, 0.0), now_s
        typed = self.read(Tick(now_s, "run", None, {}))
        values = dict(self._idle) if typed is None else dict(zip(self._idle, map(float, typed)))
        for pair, command in self._by_keys.items():
            if self._clips or not (deflection := deflections[pair]):
                continue
            self.steered, (low, high) = True, command.range
            if command.on_timeout is None:
                moved = self._idle[command.name] + deflection * (high - low) * elapsed_s / _SWEEP_S
                values[command.name] = self._idle[command.name] = min(max(moved, low), high)
                self._post({})
            else:
                values[command.name] = stick_to_command(command.range, deflection, command.on_timeout)
        return list(values.values()) if self.steered and values else None

    def _edited(self, draft: str, key: str) -> str | None:
        """The draft after a key. Enter sends it, and Escape drops it."""
        if key in ("\n", "\r"):
            self.instructions.put(draft.strip() or None)
        if key in ("\n", "\r", "\x1b"):
            return None
        return draft[:-1] if key in ("\x7f", "\b") else draft + key * key.isprintable()

    def _deflections(self) -> dict[str, float]:
        """Read the gamepad, and return how far it or the window's keys deflect each pair of keys."""
        sticks, pressed = self._gamepad.poll() if self._gamepad else ((0.0, 0.0, 0.0), [])
        self.type("".join(BUTTON_KEYS.get(button, "") for button in pressed))
        down = self.keys_down
        return {
            pair: stick or self._deflection * ((pair[0] in down) - (pair[1] in down))
            for pair, stick in zip(COMMAND_KEYS, sticks)
        }

    def _post(self, held: dict[str, float]) -> None:
        self.steered |= bool(held)
        self._current = self._current | held
        super()._post(held)
