"""Times the Open Inference Protocol against Pool, and the Python package against generated stubs.

Run it with `tests/interop/run bench`. One call at a time on loopback: 3x3 max pooling with stride
2 and pad 1, float32, channels first. Rivals take short turns, and each figure is a median.
"""

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import grpc
import numpy as np
import poold
from numpy.typing import NDArray
from tritonclient.grpc import service_pb2

ROOT = Path(__file__).parents[2]
SHAPES = {"4 KB": (1, 4, 16, 16), "3.2 MB": (1, 64, 112, 112), "100 MB": (32, 64, 112, 112)}
NO_MESSAGE_LIMIT = [("grpc.max_receive_message_length", -1)]
TURN_SECONDS = 0.01

Array = NDArray[np.float32]
Call = Callable[[], Any]


@contextmanager
def serving(program: Path) -> Iterator[str]:
    """Yields the address of a new server."""
    command = [str(program), "--listen=127.0.0.1:0", "--metrics-listen=off"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            for line in server.stderr:
                if ready := re.search(r"serving listen=(\S+)", line):
                    yield ready[1]
                    return
                print(line, end="", file=sys.stderr)
            raise ChildProcessError(f"{program} did not start")
        finally:
            server.kill()


def generate_stubs() -> tuple[Any, Any]:
    """Returns the modules that protoc makes of pooling.proto: messages and service."""
    with tempfile.TemporaryDirectory() as directory:
        plugin = Path(sys.executable).with_name("grpc_python_plugin")
        flags = [f"--python_out={directory}", f"--grpc_out={directory}"]
        command = ["protoc", *flags, f"--plugin=protoc-gen-grpc={plugin}", "pooling.proto"]
        subprocess.run(command, cwd=ROOT / "proto/poold/v1", check=True)
        sys.path.append(directory)
        return importlib.import_module("pooling_pb2"), importlib.import_module("pooling_pb2_grpc")


def pool_request(pb: Any, x: Array) -> Any:
    """Fills the message in place, which saves the copy that nested constructors make."""
    request = pb.PoolRequest()
    request.spec.op = pb.OPERATION_MAX
    request.spec.layout = pb.LAYOUT_CHANNELS_FIRST
    window = request.spec.window
    window.kernel.extend((3, 3))
    window.strides.extend((2, 2))
    window.pads_before.extend((1, 1))
    window.pads_after.extend((1, 1))
    request.x.dtype = pb.DATA_TYPE_FLOAT32
    request.x.shape.extend(x.shape)
    request.x.data = x.tobytes()
    return request


def infer_request(x: Array) -> Any:
    request = service_pb2.ModelInferRequest(model_name="max", raw_input_contents=[x.tobytes()])
    request.inputs.add(name="x", datatype="FP32", shape=x.shape)
    spec = {"kernel": "3,3", "strides": "2,2", "pads_before": "1,1", "pads_after": "1,1"}
    for name, value in {"layout": "channels_first", **spec}.items():
        request.parameters[name].string_param = value
    return request


def in_turns(calls: list[Call], seconds: float) -> list[float]:
    """Returns each call's median time."""
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[0]) < 3:
        for call, samples in zip(calls, times, strict=True):
            turn_ends = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < turn_ends:
                call()
                samples.append(time.perf_counter() - start)
    return [median(samples) for samples in times]


class Rivals:
    """Each method returns calls that have been run once and gave the same answer."""

    def __init__(self, channel: grpc.Channel, client: poold.Client) -> None:
        self._channel, self._client = channel, client
        self._pb, service = generate_stubs()
        self._stub = service.PoolingServiceStub(channel)

    def protocols(self, x: Array) -> list[Call]:
        """Requests are serialized beforehand and replies are not read: only the server differs."""

        def prepared(method: str, request: Any) -> Call:
            send, wire = self._channel.unary_unary(method), request.SerializeToString()
            return lambda: send(wire)

        native = prepared("/poold.v1.PoolingService/Pool", pool_request(self._pb, x))
        foreign = prepared("/inference.GRPCInferenceService/ModelInfer", infer_request(x))
        (y,) = service_pb2.ModelInferResponse.FromString(foreign()).raw_output_contents
        if y != self._pb.PoolResponse.FromString(native()).y.data:
            raise ArithmeticError("the protocols disagree")
        return [native, foreign]

    def clients(self, x: Array) -> list[Call]:
        """From an array to an array."""

        def by_hand() -> Array:
            y = self._stub.Pool(pool_request(self._pb, x), timeout=60).y
            return np.frombuffer(y.data, np.float32).reshape(y.shape)

        spec = poold.Spec("max", "channels_first", kernel=3, strides=2, pads=1)
        calls: list[Call] = [
            by_hand,
            lambda: self._client.pool(x, spec).y,
            lambda: self._client.max_pool2d(x, 3, 2, 1),
        ]
        if not all(np.array_equal(call(), by_hand()) for call in calls[1:]):
            raise ArithmeticError("the clients disagree")
        return calls


def print_table(names: list[str], rivals: Callable[[Array], list[Call]], seconds: float) -> None:
    print("| Input |", " | ".join(f"{name}, calls/s" for name in names), "|")
    print("|---|" + "--:|" * len(names))
    for size, shape in SHAPES.items():
        x = np.random.default_rng(0).random(shape, np.float32)
        base, *others = in_turns(rivals(x), seconds)
        cells = [f"{1 / base:,.1f}", *(f"{1 / t:,.1f} ({base / t:.2f}x)" for t in others)]
        print(f"| {size} |", " | ".join(cells), "|", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="per row (default: 8)")
    seconds = parser.parse_args().seconds
    with (
        serving(Path(os.environ.get("POOLD_BIN_DIR", ROOT / "build/bin")) / "poold") as address,
        grpc.insecure_channel(address, NO_MESSAGE_LIMIT) as channel,
        poold.Client(address) as client,
    ):
        rivals = Rivals(channel, client)
        print_table(["`Pool`", "`ModelInfer`"], rivals.protocols, seconds)
        print_table(["Generated stubs", "`pool`", "`max_pool2d`"], rivals.clients, seconds)


if __name__ == "__main__":
    main()
