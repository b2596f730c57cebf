#!/usr/bin/env bash
# Max-pools a 4x4 image on a poold server, which describes its API by reflection.
# Usage: grpcurl.sh [ADDRESS]
set -euo pipefail

grpcurl -plaintext -d @ "${1:-127.0.0.1:50051}" poold.v1.PoolingService/Pool <<'END'
{
  "spec": {
    "op": "OPERATION_MAX",
    "layout": "LAYOUT_CHANNELS_FIRST",
    "window": {"kernel": [2, 2], "strides": [2, 2]}
  },
  "x": {
    "dtype": "DATA_TYPE_FLOAT32",
    "shape": [1, 1, 4, 4],
    "values": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
  }
}
END
