# The current compiler and libraries: what the image is built on.
name: poold-current
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=16
  - cmake=4
  - ninja=1
  - libgrpc=1.83
  - libprotobuf=7.35
  - libabseil=20260526
  - openssl=3
  - tbb-devel=2023
  - libhwy=1.4
  - prometheus-cpp=1.3
  - cli11=2.7
  - spdlog=1.17
  - nlohmann_json=3.12
  - gtest=1.17
  - gmock=1.17
