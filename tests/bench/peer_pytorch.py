"""A job as PyTorch calls, in inference mode and the job's memory format."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from job import Array, Job, Unsupported, Way

# Each returns a tensor, or a tensor and its indices.
Call = Callable[[], Any]

# The operators themselves: torch.nn.functional's wrappers cost a microsecond more.
OPERATORS: Any = torch._C._nn


def _lifted(job: Job) -> bool:
    """1-D jobs run as 2-D ones of height 1, but for the only one with a kernel of its own."""
    own_kernel = job.op == "max" and "window" in job.fields and job.is_float
    return job.rank == 1 and (job.channels_last or job.returns_indices or not own_kernel)


def _tensor(job: Job, array: Array) -> Any:
    """Views an array in the job's layout as PyTorch's [N, C, spatial...]."""
    tensor = torch.from_numpy(array)
    if job.dtype == "bfloat16" and array.dtype == job.storage:
        tensor = tensor.view(torch.bfloat16)
    if _lifted(job):
        tensor = tensor.unsqueeze(job.spatial_axes[0])
    return tensor.movedim(-1, 1) if job.channels_last else tensor


def _array(job: Job, tensor: Any) -> Array:
    tensor = tensor.int_repr() if tensor.is_quantized else tensor
    tensor = tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor
    return np.asarray((tensor.movedim(1, -1) if job.channels_last else tensor).numpy())


def _lift(job: Job, values: list[int], fill: int = 1) -> list[int]:
    return [fill, *values] if _lifted(job) else values


def _window(job: Job) -> tuple[list[int], list[int], list[int], list[int], bool]:
    """Kernel, strides, pads, dilations and ceil_mode."""
    ceil_mode = job.ceil_mode
    if job.pads_before != job.pads_after:
        if job.count_include_pad or job.op == "max_grad":
            raise Unsupported("pads must be the same on both sides")
        # Often gives the same windows as one more pad after; the result's shape tells.
        ceil_mode = True
    pads = _lift(job, job.pads_before, 0)
    return (
        _lift(job, job.kernel),
        _lift(job, job.strides),
        pads,
        _lift(job, job.dilations),
        ceil_mode,
    )


def _max(job: Job, x: Any, axes: int) -> list[Call]:
    if "adaptive" in job.fields:
        size = _lift(job, job.fields["adaptive"])
        return [partial(getattr(OPERATORS, f"adaptive_max_pool{axes}d"), x, size)]
    if job.returns_indices:
        return [partial(getattr(OPERATORS, f"max_pool{axes}d_with_indices"), x, *_window(job))]
    return [partial(getattr(torch, f"max_pool{axes}d"), x, *_window(job))]


def _average(job: Job, x: Any, axes: int) -> list[Call]:
    if job.dilated or not (job.is_float or x.is_quantized):
        return []
    if "window" in job.fields or "divisor_override" in job.fields:
        kernel, strides, pads, _, ceil_mode = _window(job)
        options = ceil_mode, job.count_include_pad, job.fields.get("divisor_override")
        return [partial(getattr(OPERATORS, f"avg_pool{axes}d"), x, kernel, strides, pads, *options)]
    if axes == 3 and "adaptive" in job.fields and job.storage.itemsize == 2:
        raise Unsupported("sums in 16 bits")
    size = _lift(job, job.spatial(job.y_shape))
    return [partial(getattr(OPERATORS, f"adaptive_avg_pool{axes}d"), x, size)]


def _lp(job: Job, x: Any, axes: int) -> list[Call]:
    padded = any(job.pads_before + job.pads_after) or job.ceil_mode
    if job.p % 2 or padded or job.dilated or "window" not in job.fields:
        return []  # PyTorch takes no absolute value, and rescales short windows
    pool = getattr(torch.nn.functional, f"lp_pool{axes}d")
    return [partial(pool, x, job.p, _lift(job, job.kernel), _lift(job, job.strides))]


def _max_unpool(job: Job, x: Any, axes: int) -> list[Call]:
    if job.overlaps:
        raise Unsupported("its threads race where indices repeat")
    indices = _tensor(job, job.per_plane(job.read("indices", job.x_shape, np.int64)))
    unused = ([1] * 3, [0] * 3) if axes == 3 else ()
    size = _lift(job, job.spatial(job.y_shape))
    return [partial(getattr(OPERATORS, f"max_unpool{axes}d"), x, indices, size, *unused)]


def _max_grad(job: Job, x: Any, axes: int) -> list[Call]:
    if "adaptive" in job.fields or (job.overlaps and job.storage.itemsize == 2):
        raise Unsupported("only plain windows, and no sums in 16 bits")
    window = _window(job)
    forward = partial(getattr(OPERATORS, f"max_pool{axes}d_with_indices"), x, *window)
    backward = getattr(torch.ops.aten, f"max_pool{axes}d_with_indices_backward").default

    def call() -> Any:
        indices = forward()[1]
        shape = indices.movedim(1, -1).shape if job.channels_last else indices.shape
        pooled = grad.view(shape).movedim(-1, 1) if job.channels_last else grad.view(shape)
        return backward(pooled, x, *window, indices)

    grad = torch.from_numpy(np.fromfile(job.directory / "grad", job.storage)).view(x.dtype)
    return [call]


def _reductions(job: Job, x: Any) -> list[Call]:
    if "global" not in job.fields or job.returns_indices or "divisor_override" in job.fields:
        return []
    spatial = list(range(2, x.dim()))
    if job.op == "max":
        return [partial(torch.amax, x, spatial, True)]
    if job.op == "average" and job.is_float:
        return [partial(torch.mean, x, spatial, True)]
    return [partial(torch.linalg.vector_norm, x, job.p, spatial, True)] if job.op == "lp" else []


def _way(job: Job, call: Call) -> Way:
    """Tries `call`, and adds a copy to it if its result is not in the job's layout."""
    first = call()
    y, indices = first if isinstance(first, tuple) else (first, None)
    if list(y.shape[2:]) != _lift(job, job.spatial(job.y_shape)):
        raise Unsupported("pads must be the same on both sides")
    results = _array(job, y), _array(job, indices) if job.returns_indices else None
    if results[0].flags.c_contiguous:
        return Way(call, lambda: results)
    last = torch.channels_last if y.dim() == 4 else torch.channels_last_3d
    layout = last if job.channels_last else torch.contiguous_format
    if isinstance(first, tuple):
        return Way(lambda: [t.contiguous(memory_format=layout) for t in call()], lambda: results)
    return Way(lambda: call().contiguous(memory_format=layout), lambda: results)


BUILDERS = {
    "max": _max,
    "average": _average,
    "lp": _lp,
    "max_unpool": _max_unpool,
    "max_grad": _max_grad,
}
INFERENCE_MODE = torch.inference_mode()
INFERENCE_MODE.__enter__()


def ways(job: Job, threads: int) -> list[Way]:
    torch.set_num_threads(threads)
    x = _tensor(job, job.read("x", job.x_shape))
    inputs = [x]
    if job.storage.itemsize == 1 and job.op in ("max", "average") and not job.returns_indices:
        # The quantized kernels are vectorized; with scale 1 they pool plain integers.
        inputs.insert(0, torch._make_per_tensor_quantized_tensor(x, 1.0, 0))
    calls = [call for tensor in inputs for call in BUILDERS[job.op](job, tensor, x.dim() - 2)]
    found, refusal = [], "no such operator"
    for call in calls + _reductions(job, x):
        try:
            found.append(_way(job, call))
        except RuntimeError as error:
            refusal = str(error)
    if not found:
        raise Unsupported(refusal)
    return found
