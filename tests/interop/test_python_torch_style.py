"""max_pool2d and its kin follow PyTorch's signatures. The answers are worked out by hand."""

import numpy as np
import poold
import pytest
from answers import random_array
from numpy.testing import assert_allclose, assert_array_equal

ROW = np.array([[[1, 5, 2, 4, 3]]], np.float32)


@pytest.mark.parametrize(
    ("function", "args", "kwargs", "want"),
    [
        ("max_pool", [2], {}, [5, 4]),
        ("max_pool", [2, []], {}, [5, 4]),
        ("max_pool", [2, 1], {}, [5, 5, 4, 4]),
        ("max_pool", [2, None, 1], {}, [1, 5, 4]),
        ("max_pool", [2, 1, 0, 2], {}, [2, 5, 3]),
        ("max_pool", [2, 2, 0, 1, True], {}, [5, 4, 3]),
        ("avg_pool", [2], {}, [3, 3]),
        ("avg_pool", [2], {"padding": 1}, [0.5, 3.5, 3.5]),
        ("avg_pool", [2, 2, 1, False, False], {}, [1, 3.5, 3.5]),
        ("avg_pool", [2], {"ceil_mode": True, "divisor_override": 3}, [2, 2, 1]),
        ("lp_pool", [1, 2], {}, [6, 6]),
        ("lp_pool", [2, 2, 3], {}, [26**0.5, 5]),
        ("lp_pool", [1, 2], {"ceil_mode": True}, [6, 6, 3]),
        ("adaptive_max_pool", [2], {}, [5, 4]),
        ("adaptive_avg_pool", [1], {}, [3]),
        ("adaptive_avg_pool", [[None]], {}, [1, 5, 2, 4, 3]),
    ],
)
def test_arguments_and_defaults(client, function, args, kwargs, want):
    assert_allclose(getattr(client, function + "1d")(ROW, *args, **kwargs), [[want]], rtol=1e-6)


@pytest.mark.parametrize("leading", [(2, 3), (3,)], ids=["batched", "unbatched"])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_every_rank(client, axes, leading):
    def call(function, *args, **kwargs):
        return getattr(client, f"{function}{axes}d")(*args, **kwargs)

    x = random_array(*leading, *[4] * axes)
    windows, within = x.reshape(*leading, *[2, 2] * axes), tuple(range(-1, -2 * axes, -2))
    for y in call("max_pool", x, 2), call("max_pool", x, (2,)), call("adaptive_max_pool", x, 2):
        assert_array_equal(y, windows.max(within), strict=True)
    for y in call("avg_pool", x, [2] * axes), call("adaptive_avg_pool", x, 2):
        assert_array_equal(y, windows.mean(within), strict=True)
    assert_array_equal(call("lp_pool", x, 1, 2), windows.sum(within), strict=True)

    y, indices = call("max_pool", x, 2, return_indices=True)
    assert_array_equal(call("adaptive_max_pool", x, 2, True)[1], indices, strict=True)
    want = np.zeros_like(x).reshape(*leading, -1)
    np.put_along_axis(want, indices.reshape(*leading, -1), y.reshape(*leading, -1), -1)
    for size in None, x.shape, x.shape[-axes:]:
        restored = call("max_unpool", y, indices.astype(np.int32), 2, output_size=size)
        assert_array_equal(restored, want.reshape(x.shape), strict=True)


def test_unpool_to_an_odd_size(client):
    y, indices = client.max_pool1d(ROW, 2, return_indices=True)
    assert client.max_unpool1d(y, indices, 2, output_size=[5]).tolist() == [[[0, 5, 0, 4, 0]]]


def test_none_keeps_an_axis(client):
    assert client.adaptive_max_pool2d(random_array(1, 2, 5, 7), (None, 3)).shape == (1, 2, 5, 3)


def test_wrong_rank_is_refused(client):
    with pytest.raises(poold.InvalidArgumentError, match=r"\(1, 1, 5\).*3 spatial axes"):
        client.max_pool3d(ROW, 1)
