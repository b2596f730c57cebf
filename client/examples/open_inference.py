"""Max-pools a 4x4 image with Triton's client. Usage: python open_inference.py [ADDRESS]"""

import sys

import numpy as np
import tritonclient.grpc as triton

image = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
x = triton.InferInput("x", image.shape, "FP32")
x.set_data_from_numpy(image)
spec = {"layout": "channels_first", "kernel": "2,2", "strides": "2,2"}
with triton.InferenceServerClient(sys.argv[1] if sys.argv[1:] else "127.0.0.1:50051") as client:
    y = client.infer("max", [x], parameters=spec).as_numpy("y")
print(*(f"{value:g}" for value in y.flat))  # 6 8 14 16
