"""Health, draining and the age of connections."""

import signal

import numpy as np
import pytest
from callers import Code, Feed, failure, slow_request
from rpc import HALVE, KIB, SERVICE, halved, image, message, request, stream_of, stream_start


def open_stream(client):
    """Returns a function that finishes, and checks, a stream that the server has accepted."""
    x = image(64 * KIB)
    start, *rest = stream_of(x)
    feed = Feed(start)
    replies = client.stream(feed)
    assert next(replies).HasField("start")

    def finish():
        feed.send(*rest, None)
        y = np.frombuffer(b"".join(reply.y for reply in replies), "float32")
        assert np.array_equal(y, halved(x).ravel())

    return finish


def test_health_knows_liveness_and_readiness_only(client):
    assert client.serving("") and client.serving(SERVICE)
    other = message("HealthCheckRequest", service="other")
    assert SERVICE in failure(Code.NOT_FOUND, client.method("Check"), other).details()
    first = next(client.method("Watch", "unary_stream")(other))
    assert first.status == first.SERVICE_UNKNOWN


def test_the_health_port_serves_nothing_else(start_server, connect):
    client = connect(start_server("--health-listen", "127.0.0.1:0").health_address)
    assert client.serving()
    failure(Code.UNIMPLEMENTED, client.pool, request(image(KIB)))


def test_sigterm_ends_readiness_but_serves_on(start_server, connect):
    server = start_server("--drain-delay", "10m", "--drain-timeout", "10m")
    client = connect(server)
    watch = client.method("Watch", "unary_stream")(message("HealthCheckRequest", service=SERVICE))
    assert (update := next(watch)).status == update.SERVING
    server.process.terminate()
    assert next(watch).status == update.NOT_SERVING
    assert not client.serving() and client.serving("")
    assert connect(server).pools_rightly()
    # Ctrl-C cuts the delay short, and the open Watch does not hold the exit up.
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(30) == 0


@pytest.mark.parametrize(("stop", "delay"), [(signal.SIGTERM, "200ms"), (signal.SIGINT, "10m")])
def test_open_calls_finish_after_new_ones_are_refused(
    start_server, connect, wait_until, stop, delay
):
    server = start_server("--drain-delay", delay, "--drain-timeout", "10m")
    client = connect(server)
    finish = open_stream(client)
    server.process.send_signal(stop)
    wait_until(lambda: client.pool.future(request(image(KIB))).exception(), "a refusal")
    finish()
    assert server.process.wait(30) == 0


def test_the_drain_timeout_bounds_the_exit(start_server, connect, wait_until):
    server = start_server("--drain-timeout", "100ms", "--stall-timeout", "10m", "--threads", 1)
    client = connect(server)
    calls = [client.pool.future(slow_request(40)) for _ in range(40)]
    calls.append(client.stream(Feed(stream_start(HALVE, [1, 1, 64, 64]))))
    next(calls[-1])
    wait_until(lambda: server.metric("poold_queue_depth") > 30)
    server.process.terminate()
    assert server.process.wait(30) == 0
    assert calls[-1].code() in (Code.UNAVAILABLE, Code.CANCELLED)


def test_an_aged_connection_is_replaced_without_cutting_its_calls(
    start_server, connect, wait_until
):
    server = start_server("--max-connection-age", "200ms")
    client = connect(server)
    finish = open_stream(client)
    states = []
    client.channel.subscribe(lambda state: states.append(state.name))
    wait_until(lambda: "IDLE" in states, "the server's GOAWAY")
    assert client.pools_rightly()
    finish()
