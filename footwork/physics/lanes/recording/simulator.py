"""The lane simulator during a recording: its kernels become stages, and its checks become flags."""

from collections.abc import Iterator
from contextlib import nullcontext

import torch
from torch import Tensor

from footwork.physics import fields
from footwork.physics.fields import Parameter
from footwork.physics.lanes.backend import LaneSimulator
from footwork.physics.lanes.compiler import Call, Kernel
from footwork.physics.lanes.recording.recorder import Recorder
from footwork.physics.simulator import Envs, Simulator


class RecordedSimulator(LaneSimulator):
    """A `LaneSimulator` takes this class for the time of a recording."""

    recorder: Recorder
    may_wait = False
    ground_height = Simulator.ground_height

    def selected(self, mask: Tensor) -> Iterator[Tensor]:
        with self.recorder.only_for(ids := self.recorder.select(mask)):
            yield ids

    def _refuse_out_of_range(self) -> None:
        pass  # until after the step

    def _refresh_constants(self) -> None:
        self._any_stale = True
        super()._refresh_constants()

    def _advance(self, substeps: int) -> None:
        self._add(self._step_kernel, substeps)

    def _update_kinematics(self, ids: Tensor) -> None:
        with nullcontext() if ids is self._all else self.recorder.only_for(ids):
            self._add(self._step_kernel)

    def _update_constants(self, ids: Tensor) -> None:
        self._add(self._constants_kernel)

    def _add(self, kernel: Kernel, count: int = 0) -> None:
        moved = self._arrays.keys() - set(Parameter) if count else fields.KINEMATIC
        call = Call(kernel, self._storage, count, self._terrain.ctypes.data)
        with self.recorder.outside(call, moved if kernel is self._step_kernel else ()):
            pass

    def _ids(self, envs: Envs) -> Tensor:
        if isinstance(envs, Tensor) and self.recorder.shadows.has(envs):
            return self.recorder.select(envs) if envs.dtype == torch.bool else envs
        return super()._ids(envs)
