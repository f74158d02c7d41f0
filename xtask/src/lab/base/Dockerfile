# The tests' image, for an engine outside the lab. The lab makes its own, with no registry.
FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends git procps
