"""The update step: new centres from the integer sums, and the convergence test, on the device."""

import cupy
import numpy as np

from gpukm.backends import spot_checks
from gpukm.backends.cuda.device import THREADS, WARP, Gpu
from gpukm.backends.cuda.launch.limits import round_up
from gpukm.backends.cuda.launch.loader import LaunchConfig
from gpukm.backends.cuda.transfer import to_device
from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.protocol import HostArray, Status, Stopping, Sums

MOST_UNSEEN_STEPS = 8  # iterations between two synchronisations with the host
_WORDS = ("halted", "waiting", "converged", "iteration")


class CudaClusters:
    def __init__(
        self,
        gpu: Gpu,
        centers: HostArray,
        sum_format: FixedPointFormat,
        stopping: Stopping,
        spherical: bool,
    ) -> None:
        k, d = centers.shape
        self.centers = to_device(gpu, centers)
        self.sums = Sums(cupy.zeros(sum_format.shape(k, d), np.int64), sum_format)
        self._gpu = gpu
        self._reported, self._is_new, self._spherical = 0, True, spherical
        # The flags and the recent shifts share one array, so that `status` needs only one copy.
        self._state = cupy.zeros(len(_WORDS) + MOST_UNSEEN_STEPS, np.int64)
        words = {name: self._state[place : place + 1] for place, name in enumerate(_WORDS)}
        self.halted = words["halted"]
        history = self._state[len(_WORDS) :].view(np.float64)
        self._common = {
            "progress": words | {"history": history, "history_length": len(history)},
            "shifts": cupy.empty(k, np.float64),
        }
        self._module = gpu.module(
            "recenter.cu",
            Real=centers.dtype,
            LIMBS=sum_format.limbs,
            THREADS=THREADS,
            SPHERICAL=spherical,
        )
        self._move_to_means = self._module.bind(
            "move_to_means",
            LaunchConfig(k, min(THREADS, round_up(d, WARP))),
            **self._common,
            limbs=self.sums.limbs,
            unit=sum_format.weight_scale / sum_format.value_scale,
            width=d,
            centers=self.centers,
        )
        self._conclude = self._module.bind(
            "conclude",
            LaunchConfig(1, WARP),
            **self._common,
            count=k,
            tolerance=stopping.shift,
            max_iter=stopping.max_iter,
        )

    def recenter(self) -> None:
        self._move_to_means()
        if self._is_new and spot_checks.is_due(self._gpu, "centres", self.centers):
            spot_checks.center(self._gpu, self.centers, *self.sums, self._spherical)
        self._is_new = False
        self._conclude()

    def empty(self) -> HostArray:
        # The sums are exact, so a cluster is empty if and only if all its weight's limbs are zero.
        return np.flatnonzero(~self.sums.limbs[:, :, -1].get().any(axis=0))

    def refill(self, clusters: HostArray, rows: HostArray) -> None:
        self._module.run(
            "refill",
            self._gpu.warps_for(len(clusters)),
            **self._common,
            clusters=to_device(self._gpu, clusters, np.int32),
            targets=to_device(self._gpu, rows, self.centers.dtype),
            count=len(clusters),
            width=self.centers.shape[1],
            centers=self.centers,
        )
        self._conclude()

    def status(self) -> Status:
        state = self._state.get()
        halted, waiting, converged, iteration = state[: len(_WORDS)].tolist()
        history = state[len(_WORDS) :].view(np.float64)
        shifts = history.take(np.arange(self._reported, iteration), mode="wrap").tolist()
        self._reported = iteration
        return Status(shifts, bool(converged), bool(halted and not waiting), bool(waiting))
