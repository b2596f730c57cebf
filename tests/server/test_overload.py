"""The memory budget under too much load, and under callers that stall or leave."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from callers import Code, Feed, Relay, failure, slow_request
from rpc import (
    COPY,
    HALVE,
    KIB,
    MIB,
    Connection,
    array,
    halved,
    hint,
    image,
    message,
    pushback,
    request,
    stream_of,
    stream_start,
)

unsanitized = pytest.mark.skipif("POOLD_SANITIZED" in os.environ, reason="another allocator")


@pytest.mark.parametrize("hints", ["right", "none", "too small"])
def test_six_budgets_at_once(start_server, connect, check_peak_rss, wait_for_idle, hints):
    server = start_server("--memory-budget", "256MiB")
    x = image(32 * MIB)
    sent, want = request(x).SerializeToString(), halved(x).tobytes()
    metadata = {"right": hint(len(sent)), "none": None, "too small": hint(100)}[hints]
    clients = [connect(server) for _ in range(8)]
    assert all(client.pools_rightly() for client in clients)
    # Paused, so that it meets all of them together.
    server.process.send_signal(signal.SIGSTOP)
    calls = [client.pool.future(sent, metadata=metadata, timeout=120) for client in clients * 6]
    server.process.send_signal(signal.SIGCONT)
    assert connect(server).serving("")
    errors = [call.exception() for call in calls]
    print(f"{errors.count(None)} answered")
    for call, error in zip(calls, errors, strict=True):
        if error is None:
            assert call.result().y.data == want
        else:
            assert error.code() == Code.RESOURCE_EXHAUSTED, error
            assert pushback(error) >= 0 if hints == "right" else (pushback(error) or 0) >= 0
    assert None in errors or hints == "too small"
    wait_for_idle(server)
    assert clients[0].pools_rightly(32 * MIB)
    check_peak_rss(server)


def test_a_message_of_1500_mb_is_refused(start_server, connect, check_peak_rss, wait_for_idle):
    server = start_server("--memory-budget", "256MiB")
    client = connect(server)
    # Freed results of several sizes are kept, and must make way.
    for size in (40, 50, 60, 70):
        client.pool(request(image(size * MIB), COPY))
    failure(Code.RESOURCE_EXHAUSTED, client.pool, bytes(1_500_000_000), timeout=120)
    wait_for_idle(server)
    assert client.pools_rightly()
    check_peak_rss(server)


def test_idle_connections_give_their_buffers_up(start_server, connect, check_peak_rss):
    server = start_server("--memory-budget", "64MiB")
    sent = request(image(8 * MIB)).SerializeToString()

    def fails(_):
        return connect(server).pool.future(sent, metadata=hint(len(sent))).exception() is not None

    with ThreadPoolExecutor(2) as threads:
        failures = sum(threads.map(fails, range(400)))
    assert failures <= 20  # a connection may be closed as idle just as its call starts
    check_peak_rss(server)


def test_a_busy_server_refuses_within_the_deadline_and_invites_a_retry(
    start_server, connect, wait_until
):
    server = start_server("--memory-budget", "64MiB")
    client = connect(server)
    holder = client.method("Pool", "stream_unary").future(Feed(), metadata=hint(30 * MIB))
    wait_until(lambda: server.metric("poold_inflight_bytes"))
    assert client.pools_rightly(metadata=hint(4 * KIB))  # small calls have room of their own
    error = failure(Code.RESOURCE_EXHAUSTED, client.pool, b"", metadata=hint(8 * MIB), timeout=0.8)
    assert pushback(error) >= 0 and "--memory-budget" in error.details()
    assert server.metric("poold_refusals_total", reason="busy") == 1
    holder.cancel()


def sends_nothing(server, connect):
    return connect(server).method("Pool", "stream_unary").future(Feed(), metadata=hint(30 * MIB))


def stops_within_its_message(server, connect):
    relay = Relay(server, 10 * MIB)
    call = connect(relay).pool.future(bytes(30 * MIB), metadata=hint(30 * MIB))
    call.add_done_callback(lambda _: relay.close())
    return call


def never_reads(server, connect):
    return connect(server).method("Pool", "unary_stream")(request(image(28 * MIB), COPY))


def stops_within_its_stream(server, connect):
    rows = {**HALVE, "window": {"kernel": [2, 1]}}
    return connect(server).stream(Feed(stream_start(rows, [1, 1, 64, 2 * MIB])))


def never_reads_its_stream(server, connect):
    return connect(server).stream(stream_of(image(32 * MIB), COPY))


def pools_in_the_end(client, size):
    """Retries as a client should."""
    for _ in range(8):
        try:
            return client.pools_rightly(size, metadata=hint(size + KIB))
        except grpc.RpcError as error:
            assert error.code() == Code.RESOURCE_EXHAUSTED, error
    return False


def test_stalled_callers_give_way(start_server, connect, wait_until, wait_for_idle):
    stalls = [sends_nothing, stops_within_its_message, never_reads]
    stalls += [stops_within_its_stream, never_reads_its_stream]

    def check(stall):
        server = start_server("--memory-budget", "64MiB", "--stall-timeout", "10m")
        stalled = stall(server, connect)
        wait_until(lambda: server.metric("poold_inflight_bytes"), stall.__name__)
        assert pools_in_the_end(connect(server), 30 * MIB), stall.__name__
        assert server.metric("poold_refusals_total", reason="stalled") == 1, stall.__name__
        wait_for_idle(server)
        stalled.cancel()

    with ThreadPoolExecutor(len(stalls)) as threads:
        list(threads.map(check, stalls))


def test_a_stalled_sender_gives_way_while_other_data_arrives(start_server, connect, wait_until):
    server = start_server("--memory-budget", "512MiB", "--stall-timeout", "1s")
    client, other = connect(server), connect(server)
    stalled = client.method("Pool", "stream_unary").future(Feed(), metadata=hint(200 * MIB))
    wait_until(lambda: server.metric("poold_inflight_bytes"))
    waiting = []
    while not stalled.done():
        assert len(waiting) < 2000
        waiting.append(other.pool.future(bytes(MIB), metadata=hint(100 * MIB), timeout=8))
        assert client.serving()
        server.metrics_text()
    assert "stopped arriving" in stalled.exception().details()


def test_the_stall_timeout_frees_memory_that_nobody_waits_for(start_server, connect, wait_until):
    server = start_server("--stall-timeout", "200ms")
    client = connect(server)
    silent = client.method("Pool", "stream_unary")
    assert pushback(failure(Code.RESOURCE_EXHAUSTED, silent, Feed(), metadata=hint(KIB))) >= 0
    unread = never_reads(server, connect)
    wait_until(lambda: server.metric("poold_refusals_total", reason="stalled") == 2)
    wait_until(lambda: server.metric("poold_inflight_bytes") == 0)
    unread.cancel()


def test_leaving_drops_waiting_queued_and_running_work(
    start_server, connect, wait_until, wait_for_idle
):
    server = start_server("--threads", 1, "--memory-budget", "64MiB")
    client = connect(server)

    def cancellations(stage):
        return server.metric("poold_cancellations_total", stage=stage)

    running = client.pool.future(slow_request())
    wait_until(lambda: server.metric("poold_queue_duration_seconds_count") == 1)
    assert client.pools_rightly() and client.pools_rightly(4 * MIB)
    assert not running.done()  # they passed it
    queued = client.pool.future(slow_request())
    wait_until(lambda: server.metric("poold_queue_depth") == 1)
    waiting = client.pool.future(b"", metadata=hint(40 * MIB))
    wait_until(lambda: server.metric("poold_waiting_calls") == 1)
    waiting.cancel()
    wait_until(lambda: cancellations("waiting") == 1)
    queued.cancel()
    # Its memory comes back although the only worker is still busy.
    wait_until(lambda: cancellations("queued") == 1)
    assert not running.done()
    running.cancel()
    wait_until(lambda: cancellations("running") == 1)
    wait_for_idle(server)


def test_a_deadline_stops_running_work(start_server, connect, wait_for_idle):
    server = start_server("--threads", 1)
    client = connect(server)
    assert client.serving()
    failure(Code.DEADLINE_EXCEEDED, client.pool, slow_request(), timeout=0.5)
    wait_for_idle(server)
    assert server.metric("poold_cancellations_total") == 1
    assert server.metric("poold_tensors_total") == 0


def test_a_storm_of_cancellations_and_disconnects_leaves_nothing_behind(
    start_server, connect, wait_until, wait_for_idle
):
    server = start_server("--memory-budget", "32MiB")
    descriptors = server.metric("process_open_fds")
    x = image(2 * MIB)
    sent = [request(image(KIB)), request(x), slow_request(8), message("PoolRequest")]

    def rage(seed):
        rng = random.Random(seed)
        for _ in range(8):
            client = Connection(server.address)
            assert client.serving()
            calls = []
            for _ in range(12):
                timeout = rng.choice([0.001, 0.005, 0.02, 60])
                batch = message("PoolBatchRequest", requests=rng.sample(sent, 2))
                call, what = rng.choice(
                    [
                        (client.pool.future, rng.choice(sent)),
                        (client.batch.future, batch),
                        (client.stream, stream_of(x)),
                    ]
                )
                calls.append(call(what, timeout=timeout))
                if rng.random() < 0.4:
                    rng.choice(calls).cancel()
            client.close()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(rage, range(4)))
    wait_for_idle(server)
    assert server.metric("poold_cancellations_total") > 0
    wait_until(lambda: server.metric("process_open_fds") <= descriptors + 2, "closed connections")
    assert connect(server).pools_rightly(2 * MIB)


@unsanitized
def test_memory_is_kept_while_busy_and_returned_when_idle(start_server, connect, wait_until):
    server = start_server()
    client = connect(server)
    at_start = server.metric("process_resident_memory_bytes")

    def faults():
        return int(Path(f"/proc/{server.pid}/stat").read_text().split()[9])

    for size, rounds in [(3 * MIB, 30), (48 * MIB, 12)]:
        x = image(size)
        sent = request(x).SerializeToString()
        counts = []
        for _ in range(rounds):
            before = faults()
            reply = client.pool(sent)
            counts.append(faults() - before)
        assert np.array_equal(array(reply.y), halved(x))
        # Without reuse, each page of request and reply would fault.
        assert sorted(counts[rounds // 2 :])[rounds // 5] < size / 4096 / 20, counts
    assert server.metric("process_resident_memory_bytes") > at_start + 48 * MIB
    wait_until(lambda: server.metric("poold_kept_bytes") == 0)
    client.close()  # gRPC keeps a connection's read buffers, of any size up to a message's
    wait_until(lambda: server.metric("process_resident_memory_bytes") < at_start + 16 * MIB)
