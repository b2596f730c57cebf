# `buf lint` checks poold's own API. The other directories hold protocols that others defined.
version: v2
modules:
  - path: .
    excludes:
      - grpc
      - inference
lint:
  use:
    - STANDARD
    - COMMENTS
