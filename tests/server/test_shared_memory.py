"""Registering shared memory and naming it in requests, rightly and wrongly."""

import fcntl
import mmap
import os
import socket
import stat
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from callers import Code, failure, slow_request
from rpc import HALVE, KIB, MIB, Connection, halved, image, message, spec


def memfd(size=MIB, seals=fcntl.F_SEAL_SHRINK):
    file = os.fdopen(os.memfd_create("shared-test", os.MFD_ALLOW_SEALING), "r+b")
    file.truncate(size)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
    return file


class Region:
    """The server's `answer` to some descriptors, over a connection that stays open."""

    def __init__(self, server, *files):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(server.shm_socket))
        socket.send_fds(self.socket, [b"x"], [file.fileno() for file in files])
        self.answer = self.socket.recv(512).decode()

    def span(self, offset, length):
        status, handle = self.answer.split()
        assert status == "OK"
        return {"handle": handle, "offset": offset, "length": length}


@pytest.fixture
def start(start_server, tmp_path_factory):
    def start_with_socket(*flags):
        path = tmp_path_factory.mktemp("shm") / "s"
        server = start_server("--shm-socket", path, *flags)
        server.shm_socket = path
        return server

    return start_with_socket


def shared_request(x, y):
    """Halves 4 KiB into 1 KiB."""
    tensor = {"dtype": 3, "shape": [1, 1, 16, 64], "shared": x}
    return message("PoolRequest", spec=HALVE, x=tensor, y_destination=y)


def test_no_tensor_bytes_travel_and_a_region_ends_with_its_connection(start, connect, wait_until):
    server, file, x = start(), memfd(), image(4 * KIB)
    client, region, memory = connect(server), Region(server, file), mmap.mmap(file.fileno(), 0)
    memory[4 : 4 + x.nbytes] = x.tobytes()
    sent = shared_request(region.span(4, 4 * KIB), region.span(4 + 4 * KIB, KIB))
    assert client.pool(sent).y.shared == sent.y_destination
    assert memory[4 + 4 * KIB :] == halved(x).tobytes().ljust(MIB - 4 - 4 * KIB, b"\0")
    assert server.metric("poold_sent_bytes_total") < 100
    assert server.metric("poold_shm_bytes") == MIB
    assert len(sent.x.shared.handle) >= 32 and Region(server, file).answer != region.answer
    region.socket.close()
    wait_until(lambda: server.metric("poold_shm_regions") == 0)
    failure(Code.NOT_FOUND, client.pool, sent)


def test_the_socket_is_for_its_owner_unless_told_otherwise(start):
    assert stat.S_IMODE(start().shm_socket.stat().st_mode) == 0o600
    assert stat.S_IMODE(start("--shm-socket-mode", "660").shm_socket.stat().st_mode) == 0o660


def test_only_a_sealed_writable_memfd_is_taken(start, tmp_path, wait_until):
    server = start()
    descriptors = server.metric("process_open_fds")
    (tmp_path / "file").write_bytes(bytes(KIB))
    for files, words in [
        ([], "no descriptor"),
        ([memfd(seals=0)], "not sealed"),
        ([memfd(seals=fcntl.F_SEAL_GROW), memfd(), memfd()], "not sealed"),
        ([(tmp_path / "file").open("r+b")], "not sealed"),
        ([socket.socketpair()[0]], "not sealed"),
        ([memfd(0)], "empty"),
        ([memfd(seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE)], "cannot map"),
    ]:
        answer = Region(server, *files).answer
        assert answer.startswith("ERROR 3 ") and words in answer
    wait_until(lambda: server.metric("process_open_fds") <= descriptors, "closed descriptors")


def test_regions_are_capped_in_number_and_size(start, wait_until):
    server = start("--shm-max-regions", 2, "--shm-max-size", "3MiB")
    first = Region(server, memfd(2 * MIB))
    answer = Region(server, memfd(2 * MIB)).answer
    assert answer.startswith("ERROR 8 ") and "--shm-max-size" in answer
    second = Region(server, memfd(KIB))
    assert second.answer.startswith("OK ")
    assert "--shm-max-regions" in Region(server, memfd(KIB)).answer
    first.socket.close()
    wait_until(lambda: Region(server, memfd(2 * MIB)).answer.startswith("OK "))


def test_bad_spans_are_refused(start, connect):
    server, file = start(), memfd()
    client, region, again = connect(server), Region(server, file), Region(server, file)
    x, y = region.span(0, 4 * KIB), region.span(8 * KIB, KIB)
    for bad_x, bad_y, words in [
        (x | {"length": 4}, y, "x.shared.length is 4"),
        (x | {"offset": -4}, y, "x.shared.offset is -4"),
        (x | {"offset": 2}, y, "multiple of 4"),
        (x | {"offset": MIB - 4}, y, "keep it inside"),
        (x | {"offset": (1 << 63) - 4}, y, "keep it inside"),
        (x, y | {"length": -KIB}, "y_destination.length"),
        (x, y | {"offset": MIB - KIB + 4}, "y_destination.offset"),
        (x, y | {"offset": 4 * KIB - 4}, "overlaps"),
        (x, again.span(0, KIB), "overlaps"),
    ]:
        error = failure(Code.INVALID_ARGUMENT, client.pool, shared_request(bad_x, bad_y))
        assert words in error.details()
    failure(Code.NOT_FOUND, client.pool, shared_request(x | {"handle": "0" * 32}, y))
    sent = shared_request(x, y)
    sent.MergeFrom(message("PoolRequest", spec={"indices": 1}))
    sent.MergeFrom(message("PoolRequest", indices_destination=region.span(7 * KIB, 2 * KIB)))
    assert "overlaps" in failure(Code.INVALID_ARGUMENT, client.pool, sent).details()


def test_items_of_a_batch_may_share_inputs_but_no_output(start, connect):
    server = start()
    region = Region(server, memfd())
    # Where x and y start, in KiB, and the status.
    items = [(0, 20, 0), (2, 21, 0), (1, 6, 0), (0, 21, 3), (18, 30, 3), (40, 5, 3), (40, 0, 3)]
    requests = [
        shared_request(region.span(x * KIB, 4 * KIB), region.span(y * KIB, KIB))
        for x, y, _ in items
    ]
    results = connect(server).batch(message("PoolBatchRequest", requests=requests)).results
    assert [result.error.code for result in results] == [code for _, _, code in items]


def test_rewriting_indices_mid_request_spoils_only_that_answer(start, connect):
    count = 1 << 18
    server, file = start(), memfd(16 * count)
    client, region, memory = connect(server), Region(server, file), mmap.mmap(file.fileno(), 0)
    indices = np.frombuffer(memory, "int64", count)
    shape = [1, 1, count]
    sent = message(
        "PoolRequest",
        spec=spec("MAX_UNPOOL", indices=1, output_shape=shape),
        x={"dtype": 5, "shape": shape, "data": b"\1" * count},
        indices={"dtype": 10, "shape": shape, "shared": region.span(0, 8 * count)},
        y_destination=region.span(10 * count, count),
    )
    done = threading.Event()

    def rewrite():
        while not done.is_set():
            for wild in (-count, 2 * count, 1 << 50):
                indices[count // 2 :: 997] = wild
                indices[:] = np.arange(count)

    writer = threading.Thread(target=rewrite)
    writer.start()
    codes = {client.pool.future(sent).code() for _ in range(60)}
    done.set()
    writer.join()
    assert codes <= {Code.OK, Code.INVALID_ARGUMENT}
    assert not any(memory[8 * count : 10 * count]) and not any(memory[11 * count :])
    client.pool(sent)
    assert memory[10 * count : 11 * count] == b"\1" * count


def call_until_killed(address, shm_socket):
    region = Region(SimpleNamespace(shm_socket=shm_socket), memfd(16 * MIB))
    sent = slow_request()
    sent.x.MergeFrom(message("Tensor", shared=region.span(0, len(sent.x.data))))
    sent.x.data = b""
    Connection(address).pool(sent)


def test_a_client_killed_mid_request_leaks_nothing(start, wait_until, wait_for_idle):
    server = start()
    descriptors = server.metric("process_open_fds")
    maps = Path(f"/proc/{server.pid}/maps")
    with subprocess.Popen(
        [sys.executable, "-B", __file__, server.address, server.shm_socket]
    ) as caller:
        wait_until(lambda: server.metric("poold_queue_duration_seconds_count"))
        assert "shared-test" in maps.read_text()
        caller.kill()
    wait_for_idle(server)
    wait_until(lambda: "shared-test" not in maps.read_text(), "the region to be unmapped")
    wait_until(lambda: server.metric("process_open_fds") <= descriptors, "closed descriptors")
    assert server.metric("poold_cancellations_total", stage="running") == 1


if __name__ == "__main__":
    call_until_killed(*sys.argv[1:])
