"""Max-pools a 4x4 image on a poold server. Usage: python quickstart.py [ADDRESS]"""

import sys

import numpy as np
import poold

image = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
with poold.Client(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:50051") as client:
    y = client.max_pool2d(image, kernel_size=2)
print(*(f"{value:g}" for value in y.flat))  # 6 8 14 16
