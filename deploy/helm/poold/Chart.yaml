apiVersion: v2
name: poold
description: Tensor pooling over gRPC
type: application
version: 0.1.0
appVersion: 0.1.0
# The first version with stable gRPC probes.
kubeVersion: ">=1.27.0-0"
