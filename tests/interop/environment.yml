# Current Python libraries, and the foreign clients that poold is tested with.
name: poold-interop
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - numpy
  - ml_dtypes
  - grpcio>=1.83
  - protobuf>=6
  - pytest
  - pip
  - setuptools
  - mypy
  - types-protobuf
  - tritonclient
  - packaging
  - grpcurl
  - buf
