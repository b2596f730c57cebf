"""Right answers: the conformance cases (tests/data/README.md), and one pooling done by numpy."""

import base64
import json
import os
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import poold

with suppress(ImportError):
    import ml_dtypes  # noqa: F401 (gives numpy a bfloat16)

HALVE = poold.Spec("max", "channels_first", kernel=2, strides=2)
_OPTIONS = ("adaptive", "indices", "count_include_pad", "divisor_override", "p", "output_shape")


def random_array(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(0, 127, shape, np.int8).astype(dtype)


def halved(x):
    """The result of HALVE on even sizes."""
    rows = np.maximum(x[:, :, ::2], x[:, :, 1::2])
    return np.maximum(rows[..., ::2], rows[..., 1::2])


def _array(tensor):
    return np.frombuffer(base64.b64decode(tensor["data"]), tensor["dtype"]).reshape(tensor["shape"])


class Case:
    def __init__(self, line):
        self._line = line
        self.name, self.op, self.refused = line["name"], line["op"], "error" in line
        self.inputs = {name: _array(tensor) for name, tensor in line["inputs"].items()}
        # The spec, under the names of the Open Inference Protocol's parameters.
        self.fields = {key: line[key] for key in ("layout", "global", *_OPTIONS) if key in line}
        self.fields |= line.get("window", {})

    def request(self):
        fields = dict(self.fields)
        spec = poold.Spec(self.op, global_window=fields.pop("global", False), **fields)
        return poold.Request(spec=spec, **self.inputs)

    @contextmanager
    def named(self):
        try:
            yield
        except BaseException as error:
            raise AssertionError(f"in the case {self.name}") from error

    def check(self, y, indices):
        want = {name: _array(tensor) for name, tensor in self._line["outputs"].items()}
        assert (y.dtype, y.shape) == (want["y"].dtype, want["y"].shape)
        if y.dtype.kind in "iu":
            np.testing.assert_array_equal(y, want["y"])
        else:
            got, exact = y.astype(np.float64), want["y"].astype(np.float64)
            np.testing.assert_allclose(got, exact, self._line["rtol"], self._line["atol"])
            if indices is not None:
                assert (np.signbit(got) == np.signbit(exact))[exact == 0].all()
        if "indices" in want:
            np.testing.assert_array_equal(indices, want["indices"], strict=True)
        else:
            assert indices is None


def cases():
    """Every case whose type this numpy has."""
    files = sorted((Path(__file__).parents[1] / "data/conformance").glob("*.jsonl"))
    files += filter(None, [os.environ.get("POOLD_ONNX_CASES")])
    lines = [json.loads(line) for file in files for line in Path(file).read_text().splitlines()]
    found = [Case(line) for line in lines if line["inputs"]["x"]["dtype"] in np.sctypeDict]
    assert len(found) > 450
    return found
