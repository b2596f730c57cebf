"""A job as ONNX Runtime sessions, with bound buffers and full graph optimization."""

import math
from functools import partial
from typing import Any

import numpy as np
import onnxruntime as ort
from job import Array, Job, Unsupported, Way, aligned_empty
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

Nodes = list[Any]

OPERATORS = {"max": "MaxPool", "average": "AveragePool", "lp": "LpPool"}
REDUCTIONS = {"max": "ReduceMax", "average": "ReduceMean", "lp": "ReduceL2"}


def _in_layout(job: Job, operator: str, **attributes: Any) -> Nodes:
    """The operator, between Transpose nodes if the job is channels-last."""
    outputs = ["y", "indices"] if job.returns_indices else ["y"]
    if not job.channels_last:
        return [helper.make_node(operator, ["x"], outputs, **attributes)]
    return [
        helper.make_node("Transpose", ["x"], ["first_x"], perm=job.to_first()),
        helper.make_node(operator, ["first_x"], [f"first_{o}" for o in outputs], **attributes),
        *(helper.make_node("Transpose", [f"first_{o}"], [o], perm=job.to_last()) for o in outputs),
    ]


def _graphs(job: Job) -> list[Nodes]:
    options: dict[str, Any] = {"p": int(job.p)} if job.op == "lp" else {}
    window = {
        "kernel_shape": job.kernel,
        "strides": job.strides,
        "pads": job.pads_before + job.pads_after,
        "ceil_mode": int(job.ceil_mode),
    }
    if job.dilated:
        window["dilations"] = job.dilations
    if job.op == "average":
        window["count_include_pad"] = int(job.count_include_pad)
    graphs = [_in_layout(job, OPERATORS[job.op], **window, **options)]
    if "global" in job.fields and not job.returns_indices:
        graphs.append(_in_layout(job, "Global" + OPERATORS[job.op], **options))
        if job.p == 2:
            axes = helper.make_node("Constant", [], ["axes"], value_ints=job.spatial_axes)
            graphs.append([axes, helper.make_node(REDUCTIONS[job.op], ["x", "axes"], ["y"])])
    return graphs


def _session(nodes: Nodes, x: Array, outputs: dict[str, Array], opset: int, threads: int) -> Any:
    def describe(name: str, array: Array) -> Any:
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, dtype, array.shape)

    graph = helper.make_graph(
        nodes, "pool", [describe("x", x)], [describe(*output) for output in outputs.items()]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def ways(job: Job, threads: int) -> list[Way]:
    if job.op not in OPERATORS or {"adaptive", "divisor_override"} & job.fields.keys():
        raise Unsupported("no such operator")
    if job.dtype == "bfloat16" or (job.op != "max" and not job.is_float) or job.p % 1:
        raise Unsupported("no kernel for this type or p")
    x = job.read("x", job.x_shape)
    outputs = {"y": aligned_empty(job.y_shape, job.storage)}
    if job.returns_indices:
        outputs["indices"] = aligned_empty(job.y_shape, np.int64)
        if not job.is_float:
            raise Unsupported("gives no index for a window of the lowest integer")

    def results() -> tuple[Array, Array | None]:
        plane = math.prod(job.spatial(job.x_shape))
        return outputs["y"], outputs["indices"] % plane if job.returns_indices else None

    found, refusal = [], ""
    for nodes in _graphs(job):
        # From opset 19, which brought it dilations, AveragePool may take a slower kernel.
        opset = 19 if job.op == "average" and job.dilated else 18
        try:
            session = _session(nodes, x, outputs, opset, threads)
        except (errors.NotImplemented, errors.InvalidGraph, errors.Fail) as error:
            refusal = str(error)
            continue
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        for name, array in outputs.items():
            binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        found.append(Way(partial(session.run_with_iobinding, binding), results))
    if not found:
        raise Unsupported(refusal)
    return found
