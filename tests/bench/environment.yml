# The libraries that poold is measured against, and the plotting library.
name: poold-bench
channels:
  - conda-forge
dependencies:
  - python=3.12
  - numpy
  - onednn=3.*=omp*
  - onnx
  - onnxruntime=*=*cpu
  - pytorch=*=cpu*
  - matplotlib-base
