"""Triton's own client, with its default settings, against the Open Inference Protocol."""

import queue
import subprocess
import sys

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from answers import cases, halved, random_array
from numpy.testing import assert_array_equal
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

CASES = cases()
X = random_array(1, 2, 4, 6)
HALVE = {"layout": "channels_first", "kernel": "2,2", "strides": "2,2"}
MODELS = {
    "max": (["x"], ["y", "indices"]),
    "average": (["x"], ["y"]),
    "lp": (["x"], ["y"]),
    "max_unpool": (["x", "indices"], ["y"]),
    "max_grad": (["x", "grad"], ["y"]),
}


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as made:
        yield made


@pytest.fixture
def stub(server):
    with grpc.insecure_channel(server.address) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


@pytest.fixture
def replies(client):
    """Opens a stream; replies() returns its next result or error."""
    arrived = queue.Queue()
    client.start_stream(lambda result, error: arrived.put(error or result))
    yield lambda: arrived.get(timeout=30)
    client.stop_stream()


def tensors(**arrays):
    made = []
    for name, array in arrays.items():
        # This client holds bfloat16 in float32 arrays.
        brain = array.dtype.name == "bfloat16"
        datatype = "BF16" if brain else np_to_triton_dtype(array.dtype)
        made.append(triton.InferInput(name, array.shape, datatype))
        made[-1].set_data_from_numpy(array.astype(np.float32) if brain else array)
    return made


def arguments(case):
    parameters = {
        name: ",".join(map(str, value)) if isinstance(value, list) else value
        for name, value in case.fields.items()
    }
    return {"model_name": case.op, "inputs": tensors(**case.inputs), "parameters": parameters}


def check(case, result):
    y = result.as_numpy("y")
    if case.inputs["x"].dtype.name == "bfloat16":
        assert result.get_output("y").datatype == "BF16"
        y = y.astype("bfloat16")
    case.check(y, result.as_numpy("indices"))


def refusal(call, *args, status="INVALID_ARGUMENT", **kwargs):
    with pytest.raises(InferenceServerException) as raised:
        call(*args, **kwargs)
    assert raised.value.status() == f"StatusCode.{status}", raised.value
    return raised.value.message()


def test_conformance(client):
    for case in CASES:
        with case.named():
            if case.refused:
                refusal(client.infer, **arguments(case))
            else:
                check(case, client.infer(**arguments(case)))


def test_conformance_on_one_stream(client, replies):
    for case in CASES:
        client.async_stream_infer(**arguments(case), request_id=case.name)
    for case in CASES:
        with case.named():
            reply = replies()
            assert isinstance(reply, InferenceServerException) == case.refused, reply
            if not case.refused:
                assert reply.get_response().id == case.name
                check(case, reply)


def test_example(root, server):
    command = [sys.executable, root / "client/examples/open_inference.py", server.address]
    assert subprocess.check_output(command, text=True, timeout=60) == "6 8 14 16\n"


def test_health_and_server_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    metadata = client.get_server_metadata()
    assert metadata.name == "poold" and metadata.version
    assert "statistics" not in metadata.extensions


def test_draining_server_is_live_but_not_ready(start_server, wait_until):
    server = start_server("--drain-delay=60s")
    with triton.InferenceServerClient(server.address) as client:
        assert client.is_server_ready()
        server.process.terminate()
        wait_until(lambda: not client.is_server_ready())
        assert client.is_server_live() and not client.is_model_ready("max")
    server.kill()


@pytest.mark.parametrize("version", ["", "1"])
@pytest.mark.parametrize("model", MODELS)
def test_model_metadata_and_config(client, model, version):
    assert client.is_model_ready(model, version)
    metadata = client.get_model_metadata(model, version)
    config = client.get_model_config(model, version).config
    assert (metadata.name, config.name, metadata.versions) == (model, model, ["1"])
    assert config.max_batch_size == 0
    for described in (metadata.inputs, metadata.outputs), (config.input, config.output):
        assert tuple([tensor.name for tensor in side] for side in described) == MODELS[model]


@pytest.mark.parametrize(("model", "version"), [("median", ""), ("max", "2")])
def test_unknown_model(client, model, version):
    assert not client.is_model_ready(model, version)
    for call in client.get_model_metadata, client.get_model_config:
        refusal(call, model, version, status="NOT_FOUND")
    message = refusal(
        client.infer, model, tensors(x=X), version, parameters=HALVE, status="NOT_FOUND"
    )
    assert (version or model) in message


def test_reply_names_the_request(client):
    reply = client.infer("max", tensors(x=X), "1", request_id="a7", parameters=HALVE).get_response()
    assert (reply.model_name, reply.model_version, reply.id) == ("max", "1", "a7")


def test_large_tensor(client):
    x = random_array(1, 8, 1024, 1024)
    assert_array_equal(client.infer("max", tensors(x=x), parameters=HALVE).as_numpy("y"), halved(x))


@pytest.mark.parametrize("spelling", ["2,2", "2x2", "[2, 2]", "(2, 2)", " 2 , 2 ", "2", 2])
def test_list_spellings(client, spelling):
    parameters = HALVE | {"kernel": spelling, "strides": spelling}
    assert_array_equal(
        client.infer("max", tensors(x=X), parameters=parameters).as_numpy("y"), halved(X)
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("stride", "2,2"),
        ("kernel", "2,two"),
        ("kernel", "2,2,2"),
        ("kernel", 2.5),
        ("kernel", True),
        ("layout", "sideways"),
        ("ceil_mode", "perhaps"),
        ("p", 3),
    ],
)
def test_bad_parameter_is_named(client, name, value):
    assert name in refusal(client.infer, "max", tensors(x=X), parameters=HALVE | {name: value})


def test_layout_is_required(client):
    assert "layout" in refusal(client.infer, "max", tensors(x=X), parameters={"kernel": 2})


def test_reserved_parameters_are_accepted(client, replies):
    reserved = {"priority": 1, "timeout": 10_000_000, "sequence_id": 7, "sequence_start": True}
    result = client.infer("max", tensors(x=X), parameters=HALVE, **reserved)
    assert_array_equal(result.as_numpy("y"), halved(X))
    client.async_stream_infer(
        "max", tensors(x=X), parameters=HALVE, enable_empty_final_response=True, **reserved
    )
    assert replies().get_response().parameters["triton_final_response"].bool_param


@pytest.mark.parametrize("wanted", [["y"], ["indices"], ["indices", "y"]])
def test_requested_outputs(client, wanted):
    outputs = [triton.InferRequestedOutput(name) for name in wanted]
    parameters = HALVE | {"indices": "onnx_row_major"}
    result = client.infer("max", tensors(x=X), outputs=outputs, parameters=parameters)
    assert sorted(output.name for output in result.get_response().outputs) == sorted(wanted)
    for name in wanted:
        got = result.as_numpy(name)
        assert_array_equal(got if name == "y" else X.ravel()[got], halved(X))


def test_bad_tensors_are_named(client):
    def message(inputs, *outputs):
        return refusal(client.infer, "max", inputs, outputs=outputs, parameters=HALVE)

    assert "image" in message(tensors(image=X))
    assert "x" in message([]) and "x" in message(tensors(x=X) * 2)
    assert "BOOL" in message(tensors(x=X > 0))
    assert "logits" in message(tensors(x=X), triton.InferRequestedOutput("logits"))
    assert "indices" in message(tensors(x=X), triton.InferRequestedOutput("indices"))
    assert "classification" in message(tensors(x=X), triton.InferRequestedOutput("y", 3))

    (x,), y = tensors(x=X), triton.InferRequestedOutput("y")
    x.set_shared_memory("region", X.nbytes)
    y.set_shared_memory("region", X.nbytes)
    assert "shared" in message([x]) and "shared" in message(tensors(x=X), y)


def typed_request(datatype, field, values):
    request = service_pb2.ModelInferRequest(model_name="max")
    request.parameters["layout"].string_param = "channels_first"
    request.parameters["kernel"].int64_param = 2
    request.inputs.add(name="x", datatype=datatype, shape=[1, 1, 3], contents={field: values})
    return request


@pytest.mark.parametrize(
    ("dtype", "field"),
    [
        ("float32", "fp32_contents"),
        ("float64", "fp64_contents"),
        ("int8", "int_contents"),
        ("int16", "int_contents"),
        ("int32", "int_contents"),
        ("int64", "int64_contents"),
        ("uint8", "uint_contents"),
        ("uint16", "uint_contents"),
    ],
)
def test_typed_contents(stub, dtype, field):
    limits = np.iinfo(dtype) if "int" in dtype else np.finfo(dtype)
    values = np.array([limits.max, limits.min, 1], dtype).tolist()
    reply = stub.ModelInfer(typed_request(np_to_triton_dtype(np.dtype(dtype)), field, values))
    assert np.frombuffer(reply.raw_output_contents[0], dtype).tolist() == [values[0], 1]


@pytest.mark.parametrize(
    ("datatype", "field", "values", "raw"),
    [
        ("INT8", "int_contents", [1, 128, 3], []),
        ("FP32", "fp32_contents", [1, 2], []),
        ("FP32", "int_contents", [1, 2, 3], []),
        ("FP32", "fp32_contents", [1, 2, 3], [bytes(12)]),
        ("FP32", "fp32_contents", [], [bytes(11)]),
        ("FP32", "fp32_contents", [], [bytes(12), bytes(12)]),
    ],
)
def test_bad_contents(stub, datatype, field, values, raw):
    request = typed_request(datatype, field, values)
    request.raw_input_contents.extend(raw)
    with pytest.raises(grpc.RpcError) as raised:
        stub.ModelInfer(request)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_stream_reports_errors_in_band(client, replies):
    client.async_stream_infer("max", tensors(x=X), parameters=HALVE | {"stride": 2})
    client.async_stream_infer("median", tensors(x=X), parameters=HALVE)
    client.async_stream_infer("max", tensors(x=X), parameters=HALVE)
    assert "stride" in replies().message()
    assert "median" in replies().message()
    assert_array_equal(replies().as_numpy("y"), halved(X))


def test_the_rest_is_unimplemented(client):
    for call in (
        client.get_inference_statistics,
        client.get_model_repository_index,
        client.get_system_shared_memory_status,
        client.unregister_cuda_shared_memory,
        client.get_trace_settings,
        client.get_log_settings,
        lambda: client.load_model("max"),
    ):
        refusal(call, status="UNIMPLEMENTED")
