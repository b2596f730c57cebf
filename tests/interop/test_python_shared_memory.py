"""The Python package's arrays in shared memory: no bytes sent, and no block reused too soon."""

import gc
import signal

import numpy as np
import poold
import pytest
from answers import HALVE, halved, random_array
from numpy.testing import assert_array_equal

X = random_array(2, 4, 128, 128)


@pytest.fixture
def server(start_server, tmp_path):
    return start_server("--shm-socket", tmp_path / "shm", "--shm-max-size=100MiB")


@pytest.fixture
def client(connect, server, tmp_path):
    # No message can hold X.
    return connect(server.address, shm_socket=tmp_path / "shm", max_message_bytes=2000)


def share(client, array):
    shared = client.allocate_shared(array.shape, array.dtype)
    shared[...] = array
    return shared


def test_results_and_views_are_shared_too(client, server):
    x = share(client, X)
    y = client.max_pool2d(x[1], 2)
    assert_array_equal(client.max_pool2d(y, 2), halved(halved(X))[1])
    assert server.metric("poold_requests_total", method="PoolStream") == 0
    assert server.metric("poold_received_bytes_total") < 2000


def test_views_with_gaps_are_sent_as_bytes(client):
    x = share(client, X)
    assert_array_equal(client.pool(x[:, :, :4, ::32], HALVE).y, halved(X[:, :, :4, ::32]))


def test_batch_mixes_shared_and_plain(client):
    x, small = share(client, X), X[:1, :1, :2, :2]
    bad = poold.Spec("max", "channels_first", kernel=999)
    shared, plain, refused = client.pool_batch([(x, HALVE), (small, HALVE), (x, bad)])
    assert_array_equal(shared.y, halved(X))
    assert_array_equal(plain.y, halved(small))
    assert isinstance(refused, poold.InvalidArgumentError)


def test_a_block_is_reused_only_after_its_last_view(client):
    first = client.allocate_shared([1000])
    address, view = first.ctypes.data, first[10:].reshape(10, -1).T
    del first
    second = client.allocate_shared([1000])
    assert not np.shares_memory(second, view)
    del view, second
    assert client.allocate_shared([2000]).ctypes.data == address


def test_the_output_of_a_failed_call_is_never_reused(client, server, freeze):
    x = share(client, X)
    address = client.pool(x, HALVE).y.ctypes.data
    assert client.pool(x, HALVE).y.ctypes.data == address
    freeze(server)
    with pytest.raises(poold.DeadlineExceededError):
        client.pool(x, HALVE, timeout=0.1)
    server.process.send_signal(signal.SIGCONT)
    gc.collect()
    assert client.pool(x, HALVE).y.ctypes.data != address


@pytest.mark.parametrize("batched", [False, True])
def test_arrays_survive_a_restart(connect, start_server, tmp_path, batched):
    flags = "--listen", f"unix:{tmp_path}/s", "--shm-socket", tmp_path / "shm"
    first = start_server(*flags)
    client = connect(f"unix:{tmp_path}/s", shm_socket=tmp_path / "shm")
    x = share(client, X)
    client.pool(x, HALVE)
    first.kill()
    start_server(*flags)
    (result,) = client.pool_batch([(x, HALVE)]) if batched else [client.pool(x, HALVE)]
    assert_array_equal(result.y, halved(X))


def test_a_region_ends_with_the_client_and_its_last_array(client, server, wait_until):
    y = client.pool(share(client, X), HALVE).y
    client.close()
    assert server.metric("poold_shm_regions") == 1
    assert_array_equal(y, halved(X))
    del y
    wait_until(lambda: server.metric("poold_shm_regions") == 0)


def test_the_servers_limit_is_named(client):
    with pytest.raises(poold.TooLargeError, match="--shm-max-size"):
        client.allocate_shared([101 << 20], np.uint8)
    assert_array_equal(client.pool(share(client, X), HALVE).y, halved(X))


def test_unused_regions_make_room(client):
    for megabytes in 60, 70, 80:
        assert client.allocate_shared([megabytes << 20], np.uint8).size == megabytes << 20


def test_wrong_settings_are_named(connect, server, start_server, tmp_path):
    with pytest.raises(poold.InvalidArgumentError, match="shm_socket is not set"):
        connect(server.address).allocate_shared([1])
    with pytest.raises(poold.UnavailableError, match="shm_socket .*absent"):
        connect(server.address, shm_socket=tmp_path / "absent", max_attempts=1).allocate_shared([1])
    other = start_server("--shm-socket", tmp_path / "other")
    crossed = connect(other.address, shm_socket=tmp_path / "shm", max_attempts=2)
    with pytest.raises(poold.UnavailableError, match="shm_socket must belong to"):
        crossed.pool(share(crossed, X), HALVE)
