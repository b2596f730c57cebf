"""max_pool2d and its kin, with the arguments and defaults of torch.nn.functional.

Each class is one function, for any number of spatial axes and for both clients. `One` is what a
client returns for an array, and `Two` for an array with its indices.
"""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, Literal, TypeVar, overload

from numpy.typing import ArrayLike

from poold._calls import Calls
from poold._codec import Job, as_array
from poold._errors import InvalidArgumentError
from poold._types import Array, Operation, PerAxis, Spec

One = TypeVar("One")
Two = TypeVar("Two")


@lru_cache(maxsize=1024, typed=True)
def _spec(op: Operation, **fields: Any) -> Spec:
    for name, value in fields.items():
        if isinstance(value, list | tuple) and len(value) < 2:
            fields[name] = value[0] if value else None  # PyTorch repeats one entry for every axis
    if fields.get("strides") is None:
        fields["strides"] = fields.get("kernel")
    return Spec(op, "channels_first", **fields)


@dataclass
class _Function:
    _calls: Calls
    _deliver: Callable[[Coroutine[Any, Any, Any]], Any]
    _axes: int

    def _input(self, value: ArrayLike) -> Array:
        x = as_array("input", value)
        if x.ndim - self._axes not in (1, 2):
            raise InvalidArgumentError(
                f"input has shape {x.shape}; give [N, C, ...] or [C, ...] "
                f"with {self._axes} spatial axes"
            )
        return x

    async def _pool(
        self, spec: Spec, x: Array, indices: ArrayLike | None
    ) -> Array | tuple[Array, Array]:
        unbatched = x.ndim == self._axes + 1
        if unbatched:
            x = x[None]
            indices = None if indices is None else as_array("indices", indices)[None]
        y, winners = await self._calls.pool(Job(x, spec, indices, None), None)
        if winners is None:
            return y[0] if unbatched else y
        return (y[0], winners[0]) if unbatched else (y, winners)

    def _run(
        self, op: Operation, x: Array, positions: ArrayLike | None = None, **fields: Any
    ) -> Any:
        try:
            spec = _spec(op, **fields)
        except TypeError:  # a list is no key for the cache
            spec = _spec.__wrapped__(op, **fields)
        return self._deliver(self._pool(spec, x, positions))

    def _adaptive(self, x: Array, output_size: int | Sequence[int | None]) -> Any:
        if not isinstance(output_size, Sequence) or len(output_size) != self._axes:
            return output_size
        sizes = zip(output_size, x.shape[-self._axes :], strict=True)
        return tuple(kept if wanted is None else wanted for wanted, kept in sizes)


class MaxPool(_Function, Generic[One, Two]):
    @overload
    def __call__(
        self,
        input: ArrayLike,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
    ) -> One: ...

    @overload
    def __call__(
        self,
        input: ArrayLike,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        *,
        return_indices: Literal[True],
    ) -> Two: ...

    @overload
    def __call__(
        self,
        input: ArrayLike,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> One | Two: ...

    def __call__(
        self,
        input: ArrayLike,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        return self._run(
            "max",
            self._input(input),
            kernel=kernel_size,
            strides=stride,
            pads=padding,
            dilations=dilation,
            ceil_mode=ceil_mode,
            indices="per_plane" if return_indices else None,
        )


class AvgPool(_Function, Generic[One]):
    def __call__(
        self,
        input: ArrayLike,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> One:
        y: One = self._run(
            "average",
            self._input(input),
            kernel=kernel_size,
            strides=stride,
            pads=padding,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            divisor_override=divisor_override,
        )
        return y


class LpPool(_Function, Generic[One]):
    def __call__(
        self,
        input: ArrayLike,
        norm_type: float,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        ceil_mode: bool = False,
    ) -> One:
        window = {"kernel": kernel_size, "strides": stride}
        y: One = self._run(
            "lp", self._input(input), None, **window, ceil_mode=ceil_mode, p=norm_type
        )
        return y


class AdaptiveMaxPool(_Function, Generic[One, Two]):
    @overload
    def __call__(
        self,
        input: ArrayLike,
        output_size: int | Sequence[int | None],
        return_indices: Literal[False] = False,
    ) -> One: ...

    @overload
    def __call__(
        self,
        input: ArrayLike,
        output_size: int | Sequence[int | None],
        return_indices: Literal[True],
    ) -> Two: ...

    @overload
    def __call__(
        self, input: ArrayLike, output_size: int | Sequence[int | None], return_indices: bool
    ) -> One | Two: ...

    def __call__(
        self,
        input: ArrayLike,
        output_size: int | Sequence[int | None],
        return_indices: bool = False,
    ) -> Any:
        x = self._input(input)
        indices = "per_plane" if return_indices else None
        return self._run("max", x, adaptive=self._adaptive(x, output_size), indices=indices)


class AdaptiveAvgPool(_Function, Generic[One]):
    def __call__(self, input: ArrayLike, output_size: int | Sequence[int | None]) -> One:
        x = self._input(input)
        y: One = self._run("average", x, adaptive=self._adaptive(x, output_size))
        return y


class MaxUnpool(_Function, Generic[One]):
    def __call__(
        self,
        input: ArrayLike,
        indices: ArrayLike,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        output_size: Sequence[int] | None = None,
    ) -> One:
        x = self._input(input)
        spec = {"kernel": kernel_size, "strides": stride, "pads": padding}
        if output_size is not None:
            # It may leave out the batch and the channels.
            whole = (1, *x.shape)[-self._axes - 2 :]
            missing = min(2, max(0, len(whole) - len(output_size)))
            spec["output_shape"] = (*whole[:missing], *output_size)
        y: One = self._run("max_unpool", x, indices, **spec, indices="per_plane")
        return y
