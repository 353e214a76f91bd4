"""Which of its clips a policy is playing. A robot cannot be stopped in order in the middle of one."""

from collections.abc import Sequence

from footwork.formats.policy_file import PolicyInfo


class Playlist:
    """It follows the rule by which the file's own clock starts a clip."""

    def __init__(self, info: PolicyInfo) -> None:
        self._clips, self._asked, self._steps_left = info.clips, 0, 0

    def step(self, command: Sequence[float]) -> bool:
        """Call once for each call of the policy. Whether a clip is under way."""
        if not self._steps_left and self._clips:
            before, self._asked = self._asked, round(command[0]) if len(self._clips) > 1 else 1
            if self._asked not in (0, before):
                self._steps_left = self._clips[self._asked - 1].steps
        playing, self._steps_left = self._steps_left > 0, max(self._steps_left - 1, 0)
        return playing
