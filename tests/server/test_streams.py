"""PoolStream, from a client that cuts its data anywhere."""

import itertools
import random

import numpy as np
import pytest
from callers import Code, Feed, failure
from rpc import (
    COPY,
    HALVE,
    KIB,
    MIB,
    image,
    message,
    pushback,
    request,
    spec,
    stream_of,
    stream_start,
)


def random_case(rng):
    rank = rng.randint(1, 3)
    side = round(rng.choice([30, 5000, 300_000]) ** (1 / rank))
    plane = [rng.randint(side // 2 + 1, side + 1) for _ in range(rank)]
    kernel = [rng.randint(1, min(size, 6)) for size in plane]
    window = {
        "kernel": kernel,
        "strides": [rng.randint(1, 7) for _ in plane],
        "pads_before": [rng.randrange(k) for k in kernel],
        "pads_after": [rng.randrange(k) for k in kernel],
        "ceil_mode": rng.random() < 0.5,
    }
    adaptive = {"output_size": [rng.randint(1, 9) for _ in plane]}
    fields = rng.choice([{"window": window}] * 2 + [{"global_window": {}}, {"adaptive": adaptive}])
    op, layout = rng.choice(["MAX", "AVERAGE", "LP"]), rng.choice(["FIRST", "LAST"])
    if op == "MAX":
        fields["indices"] = rng.randint(0, 5)
    batch, channels = rng.choice([0, 1, 1, 1, 1, 2, 2]), rng.choice([1, 1, 3])
    shape = [batch, channels, *plane] if layout == "FIRST" else [batch, *plane, channels]
    dtype = rng.choice(["float32", "float64"] + ["uint8"] * (op != "LP"))
    # Sums of small whole numbers are exact in any order.
    x = np.random.default_rng(rng.getrandbits(32)).integers(0, 5, shape).astype(dtype)
    return x, spec(op, layout, **fields)


@pytest.mark.parametrize("budget", ["4MiB", "1GiB"])
def test_random_specs_and_cuts_match_pool(start_server, connect, client, budget):
    streamer = connect(start_server("--memory-budget", budget))
    refused = 0
    for seed in range(80):
        rng = random.Random(seed)
        x, pooling = random_case(rng)
        cuts = [rng.randint(0, x.nbytes) for _ in range(rng.randint(1, 20))]
        cuts += [min(x.nbytes, cuts[0] + i) for i in range(10)]
        cuts += range(0, x.nbytes, rng.randint(100 * KIB, 300 * KIB))
        call = streamer.stream(stream_of(x, pooling, cuts), timeout=60)
        want = client.pool(request(x, pooling))
        try:
            first, *rest = call
        except type(call):
            assert pushback(call) == -1, (seed, call.details())
            refused += 1
            continue
        assert first.start.shape == want.y.shape, seed
        assert b"".join(reply.y for reply in rest) == want.y.data, seed
        assert b"".join(reply.indices for reply in rest) == want.indices.data, seed
    assert refused <= (8 if budget == "4MiB" else 0)


def data(size):
    return message("PoolStreamRequest", data=bytes(size))


START = stream_start(HALVE, [1, 1, 4, 4])


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([], "stream is empty"),
        ([data(64)], "start is missing"),
        ([START], "has 0 bytes"),
        ([START, data(63)], "has 63 bytes"),
        ([START, data(65)], "at least 65 bytes"),
        ([START, data(64), data(1)], "at least 65 bytes"),
        ([START, data(8), START], "start came again"),
        ([START, b"\x12\x7f"], "not valid protobuf"),
        ([stream_start(HALVE, [1, 1, 1, 4])], "kernel[0] is 2"),
        ([stream_start(HALVE | {"op": "OPERATION_MAX_GRAD"}, [1, 1, 4, 4])], "use Pool"),
    ],
)
def test_a_malformed_stream_is_an_error(client, messages, words):
    assert words in failure(Code.INVALID_ARGUMENT, client.stream, iter(messages)).details()


def test_the_first_message_may_hold_data(client):
    whole = message("PoolStreamRequest", start=START.start, data=bytes(64))
    assert b"".join(reply.y for reply in client.stream(iter([whole]))) == bytes(16)


def test_what_cannot_fit_is_refused_before_data_flows(start_server, connect):
    client = connect(start_server("--memory-budget", "16MiB"))
    start = stream_start(spec(window={"kernel": [3, 3]}), [1, 1, 64, 1 << 24])
    error = failure(Code.RESOURCE_EXHAUSTED, client.stream, Feed(start))
    assert "--memory-budget of 16 MiB" in error.details() and pushback(error) < 0


@pytest.mark.parametrize("op", ["MAX", "AVERAGE"])
def test_a_global_window_of_gigabytes_is_accepted(start_server, connect, op):
    client = connect(start_server("--memory-budget", "256MiB"))
    start = stream_start(spec(op, global_window={}), [1, 1, 2048, 1600, 1600], "uint8")
    assert next(client.stream(Feed(start))).start.shape == [1, 1, 1, 1, 1]


def test_output_flows_before_the_input_ends(client):
    feed = Feed(*itertools.islice(stream_of(image(32 * MIB)), 64))
    replies = client.stream(feed, timeout=60)
    assert next(replies).HasField("start") and next(replies).y


def test_a_slow_reader_holds_the_sender_back(start_server, connect, check_peak_rss):
    server = start_server("--memory-budget", "16MiB")
    chunks, chunk = 192, data(MIB).SerializeToString()
    start = stream_start(COPY, [1, 1, chunks * KIB, KIB], "uint8")
    taken = 0
    for reply in connect(server).stream(iter([start] + [chunk] * chunks), timeout=120):
        taken += len(reply.y)
        assert server.metric("poold_received_bytes_total") < taken + 16 * MIB
    assert taken == chunks * MIB
    check_peak_rss(server)
