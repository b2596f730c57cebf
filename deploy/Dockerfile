# The image: poold, poolctl and what they load. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t poold:0.1.0 .
FROM mambaorg/micromamba:2.3.3-debian12-slim AS build
USER root
# The image's C library and TLS roots are this stage's, so bring them up to date.
RUN apt-get update && apt-get install --yes --no-install-recommends binutils ca-certificates libc6
COPY . /src
RUN --mount=type=cache,target=/var/cache/poold XDG_CACHE_HOME=/var/cache/poold \
    sh -c '/src/deploy/image build /build && /src/deploy/image assemble /build/bin /image'

FROM scratch
COPY --from=build /image /
USER 65532:65532
# poold's own defaults are on loopback, which nothing outside a container can reach.
ENV PATH=/usr/bin POOLD_LISTEN=0.0.0.0:50051 POOLD_METRICS_LISTEN=0.0.0.0:9464
EXPOSE 50051 9464
ENTRYPOINT ["/usr/bin/poold"]
