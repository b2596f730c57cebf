"""What the Python package takes and returns: arrays, specs, batches and large tensors."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import poold
import pytest
from answers import HALVE, halved, random_array
from numpy.testing import assert_array_equal
from poold import Request, Spec

X = random_array(2, 3, 4, 6)


class Convertible:
    def __array__(self, dtype=None, copy=None):
        return X


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


AWKWARD = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[:, ::-1, :, ::-1],
    "strided": lambda x: np.repeat(x, 2, axis=3)[..., ::2],
    "broadcast": lambda x: np.broadcast_to(x[:, :, :1], x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "big-endian, transposed": lambda x: x.astype(">i2").swapaxes(2, 3),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("streamed", [False, True])
def test_takes_any_array(connect, server, streamed):
    client = connect(server.address, max_message_bytes=100 if streamed else 1 << 20)
    for name, rearrange in AWKWARD.items():
        x = rearrange(X)
        y = client.pool(x, HALVE).y
        assert_array_equal(y, halved(x), name)
        assert y.dtype == x.dtype.name
        assert y.flags.writeable and y.flags.aligned and y.flags.c_contiguous


def test_takes_what_converts_to_an_array(client):
    for x in X.tolist(), memoryview(X), Convertible():
        assert_array_equal(client.pool(x, HALVE).y, halved(X))


def test_empty_batch_axis(client):
    assert client.pool(X[:0], HALVE).y.shape == (0, 3, 2, 3)


def test_lists_in_a_spec_may_be_of_any_type():
    for kernel in [2, 3], np.array([2, 3]), range(2, 4):
        assert Spec("max", "channels_last", kernel=kernel).kernel == (2, 3)
    for kernel in np.int32(2), np.array(2):
        assert Spec("max", "channels_last", kernel=kernel).kernel == 2


@pytest.mark.parametrize(
    ("x", "fields", "message"),
    [
        (X > 0, {"kernel": 2}, "x has type bool; convert it to one of .*float32"),
        ([[[1], [1, 2]]], {"kernel": 1}, "x does not convert"),
        (X, {"kernel": 2.5}, "kernel is 2.5; give an integer"),
        (X, {"kernel": "2,2"}, "kernel is '2,2'"),
        (X, {"kernel": 2**63}, "kernel is"),
        (X, {"kernel": 2, "auto_pad": "SAME"}, "auto_pad is 'SAME'; use one of .*same_upper"),
        (X, {"kernel": 2, "pads": 1, "pads_after": 0}, "not both"),
        (X, {"kernel": 2, "p": "two"}, "p is 'two'"),
        # These are the server's.
        (X, {"kernel": 9}, "kernel"),
        (X, {"kernel": 2, "adaptive": 2}, "adaptive"),
        (X, {}, "window"),
        (X[0, 0], {"kernel": 2}, "shape"),
        (1.0, {"kernel": 2}, "shape"),
    ],
)
def test_bad_input_names_the_field(client, x, fields, message):
    with pytest.raises(poold.InvalidArgumentError, match=message):
        client.pool(x, Spec("max", "channels_first", **fields))


def test_errors_cross_processes(client):
    with pytest.raises(ValueError) as raised:
        client.max_pool2d(X, 9)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), copy.code) == (str(raised.value), grpc.StatusCode.INVALID_ARGUMENT)


def test_infer_shape(client):
    spec = Spec("max", "channels_last", kernel=3, strides=2, auto_pad="same_upper")
    assert client.infer_shape((1, 8, 9, 3), spec) == ((1, 4, 5, 3), (0, 1), (1, 1))


def test_server_info(connect, start_server):
    info = connect(start_server("--threads=1", "--max-message-size=2MiB").address).server_info()
    assert (info.threads, info.max_message_bytes, info.shared_memory) == (1, 2 << 20, False)


def test_batch_keeps_errors_in_place(client):
    bad_kernel = Spec("max", "channels_first", kernel=9)
    first, local, remote, last = client.pool_batch(
        [Request(X, HALVE), Request(X > 0, HALVE), Request(X, bad_kernel), (-X, HALVE)]
    )
    assert_array_equal(first.y, halved(X))
    assert_array_equal(last.y, halved(-X))
    assert isinstance(local, poold.InvalidArgumentError) and "bool" in str(local)
    assert isinstance(remote, poold.InvalidArgumentError) and "kernel" in str(remote)
    assert client.pool_batch([]) == []


def test_batch_over_the_item_limit_is_split(client):
    count = client.server_info().max_batch_items + 5
    xs = np.arange(count * 4, dtype=np.int32).reshape(count, 1, 1, 2, 2)
    results = client.pool_batch(Request(x, HALVE) for x in xs)
    assert [result.y.item() for result in results] == list(range(3, count * 4, 4))


@pytest.mark.parametrize("options", [{}, {"max_message_bytes": 1 << 20}], ids=["refused", "known"])
def test_batch_over_the_message_limit_is_split(connect, start_server, options):
    client = connect(start_server("--max-message-size=1MiB").address, **options)
    xs = [random_array(1, channels, 128, 128) for channels in (5, 6, 40, 7, 8)]
    gradient = Spec("max_grad", "channels_first", kernel=1)
    *results, too_large = client.pool_batch(
        [*(Request(x, HALVE) for x in xs), Request(xs[2], gradient, grad=xs[2])]
    )
    for x, result in zip(xs, results, strict=True):
        assert_array_equal(result.y, halved(x))
    assert isinstance(too_large, poold.TooLargeError)


def test_large_tensor_streams_at_once(connect, start_server, wait_until):
    server = start_server()
    x = random_array(1, 1, 4100, 4100, dtype=np.uint8)
    spec = Spec("max", "channels_first", kernel=2, strides=2, indices="per_plane")
    y, indices = connect(server.address).pool(x, spec)
    assert_array_equal(y, halved(x))
    assert_array_equal(x.ravel()[indices], y)
    wait_until(lambda: server.metric("poold_requests_total", method="PoolStream", code="OK") == 1)
    assert server.metric("poold_requests_total", method="Pool") == 0


@pytest.mark.parametrize("channels", [3, 40], ids=["reply", "request"])
def test_streams_after_a_refusal(connect, start_server, channels):
    client = connect(start_server("--max-message-size=256KiB").address)
    x = random_array(1, channels, 128, 128)
    y, indices = client.pool(x, Spec("max", "channels_first", kernel=1, indices="onnx_row_major"))
    assert_array_equal(y, x)
    assert_array_equal(indices.ravel(), np.arange(x.size))


def test_what_fits_no_way_says_why(connect, start_server):
    client = connect(start_server("--memory-budget=16MiB").address)
    x = np.zeros((1, 1, 2, 10 << 20), np.uint8)
    with pytest.raises(poold.TooLargeError, match="neither whole nor streamed.*--memory-budget"):
        client.pool(x, Spec("max", "channels_first", kernel=(2, 1), indices="per_plane"))


def test_size_is_checked_before_sending(connect, scripted):
    fake = scripted(b"")
    client = connect(fake.address, max_message_bytes=1000)
    with pytest.raises(poold.TooLargeError, match="over the limit of 1000.*max_message_bytes"):
        client.pool(X, Spec("max_grad", "channels_first", kernel=1), grad=X)
    assert not fake.requests


def test_threads_share_a_client(server):
    with poold.Client(server.address) as client, ThreadPoolExecutor(8) as threads:
        for i, y in enumerate(threads.map(lambda i: client.max_pool2d(X + i, 2), range(100))):
            assert_array_equal(y, halved(X) + i)


def test_tasks_share_a_client(server, loop):
    async def pool_all():
        async with poold.AsyncClient(server.address, max_message_bytes=1000) as client:
            # The float64 ones stream.
            xs = [(X + i).astype(np.float64 if i % 4 else np.float32) for i in range(100)]
            return await asyncio.gather(*(client.max_pool2d(x, 2) for x in xs))

    for i, y in enumerate(loop.run_until_complete(pool_all())):
        assert_array_equal(y, halved(X) + i)


def test_closed_client_says_so(client):
    client.close()
    with pytest.raises(poold.PooldError, match="closed"):
        client.pool(X, HALVE)
