"""Seeded inputs, and max pooling in NumPy to compare with."""

import numpy as np


def random_array(shape, dtype="float32"):
    random = np.random.default_rng(7)
    if np.dtype(dtype).kind == "f":
        return (random.random(shape, dtype="float32") - 0.5).astype(dtype)
    return np.frombuffer(random.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(
        shape
    )


def halve(x, axes):
    """Max pooling with kernel 2 and stride 2 over `axes`."""
    for axis in axes:
        x = np.moveaxis(x, axis, 0)
        x = np.moveaxis(np.maximum(x[:-1:2], x[1::2]), 0, axis)
    return x


def assert_same(got, want):
    assert (got.dtype, got.shape) == (want.dtype.newbyteorder("="), want.shape)
    assert np.array_equal(got, want)
