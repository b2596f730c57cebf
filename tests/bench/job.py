"""A workload as poold-bench leaves it in a directory, and the check of answers against poold's."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Relative and absolute, for sums of inputs between -1 and 1. Peers sum in other orders and types.
TOLERANCES = {
    "float64": (1e-10, 1e-12),
    "float32": (1e-4, 1e-6),
    "float16": (4e-3, 2e-4),
    "bfloat16": (2e-2, 1e-3),
}


class Unsupported(Exception):
    """The peer cannot do this job, or deliberately computes something else."""


@dataclass
class Way:
    """One way for a peer to do a job."""

    call: Callable[[], object]
    # Returns y and any per-plane indices, in the job's layout.
    results: Callable[[], tuple[Array, Array | None]]


def aligned_empty(shape: list[int], dtype: Any) -> Array:
    """Returns an array that starts on a cache line, as poold's tensors do."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return np.ndarray(shape, dtype, block, start)


class Job:
    """The workload's fields, with defaults and pads resolved, and its tensors."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.fields: dict[str, Any] = json.loads((directory / "workload.jsonl").read_text("utf-8"))
        inferred = json.loads((directory / "shape.json").read_text("utf-8"))
        self.op: str = self.fields["op"]
        self.dtype: str = self.fields["dtype"]
        # NumPy has no bfloat16, so its arrays hold the bits.
        self.storage = np.dtype("uint16" if self.dtype == "bfloat16" else self.dtype)
        self.is_float = "float" in self.dtype
        self.channels_last: bool = self.fields["layout"] == "channels_last"
        self.x_shape: list[int] = self.fields["shape"]
        self.y_shape: list[int] = inferred["y"]
        self.rank = len(self.x_shape) - 2
        self.spatial_axes = [axis + (1 if self.channels_last else 2) for axis in range(self.rank)]
        self.returns_indices = self.op == "max" and "indices" in self.fields
        self.count_include_pad: bool = self.fields.get("count_include_pad", False)
        self.p: float = self.fields.get("p", 2.0)

        window = self.fields.get("window", {})
        self.kernel: list[int] = window.get("kernel", self.spatial(self.x_shape))
        self.strides: list[int] = window.get("strides", [1] * self.rank)
        self.dilations: list[int] = window.get("dilations", [1] * self.rank)
        self.ceil_mode: bool = window.get("ceil_mode", False)
        self.pads_before: list[int] = inferred["pads_before"]
        self.pads_after: list[int] = inferred["pads_after"]
        self.dilated = max(self.dilations) > 1
        self.overlaps = "window" not in self.fields or any(
            (k - 1) * d >= s
            for k, d, s in zip(self.kernel, self.dilations, self.strides, strict=True)
        )

    def spatial(self, shape: list[int]) -> list[int]:
        return [shape[axis] for axis in self.spatial_axes]

    def to_first(self) -> list[int]:
        """The permutation from channels-last to channels-first."""
        return [0, self.rank + 1, *range(1, self.rank + 1)]

    def to_last(self) -> list[int]:
        return [0, *range(2, self.rank + 2), 1]

    def read(self, name: str, shape: list[int], dtype: Any = None) -> Array:
        array = aligned_empty(shape, dtype or self.storage)
        with (self.directory / name).open("rb") as file:
            if file.readinto(array.data) != array.nbytes or file.read(1):
                raise ValueError(f"{name} does not have the shape {shape}")
        return array

    def per_plane(self, indices: Array) -> Array:
        """Converts indices from the job's convention to row-major positions in their plane."""
        plane = self.spatial(self.y_shape if self.op == "max_unpool" else self.x_shape)
        convention = self.fields["indices"]
        if convention.startswith("tensorflow"):
            indices = indices // self.x_shape[-1 if self.channels_last else 1]
        positions: Array = indices if convention == "per_plane" else indices % math.prod(plane)
        if convention == "onnx_column_major":
            return np.asarray(np.ravel_multi_index(np.unravel_index(positions, plane, "F"), plane))
        return positions


class Answer:
    """poold's answer to a job, to hold the others against."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.y, self.indices = self._take("poold")

    def disagreement(self, name: str) -> str | None:
        """Describes how the files that `name` left differ from this answer, if they do."""
        y, indices = self._take(name)
        if misplaced := np.count_nonzero(indices != self.indices):
            return f"{misplaced} indices differ"
        if np.array_equal(y, self.y):
            return None
        got, want = self._numbers(y), self._numbers(self.y)
        if self.job.op in ("max", "max_unpool") or name == "poold":
            wrong = got != want
        else:
            # Integer averages may round the other way.
            rtol, atol = TOLERANCES.get(self.job.dtype, (0, 1))
            wrong = ~np.isclose(got, want, rtol, atol)
        if not wrong.any():
            return None
        at = int(wrong.argmax())
        return (
            f"{np.count_nonzero(wrong)} of {wrong.size} values differ, "
            f"first at {at}: {got.flat[at]}, but poold has {want.flat[at]}"
        )

    def _take(self, name: str) -> tuple[Array, Array | None]:
        """Reads results and deletes their files, so that none can be mistaken for a later one."""
        job = self.job
        y, indices = job.read(f"{name}.y", job.y_shape), None
        if job.returns_indices:
            indices = job.read(f"{name}.y_indices", job.y_shape, np.int64)
            indices = job.per_plane(indices) if name == "poold" else indices
        for path in job.directory.glob(f"{name}.*"):
            path.unlink()
        return y, indices

    def _numbers(self, y: Array) -> Array:
        if self.job.dtype == "bfloat16":
            return (y.astype(np.uint32) << 16).view(np.float32)
        return y.astype(np.float32) if self.job.dtype == "float16" else y
