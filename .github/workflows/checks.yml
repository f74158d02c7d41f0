name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        task:
          - .ci/run
          - cargo xtask installs
          - RUSTDOCFLAGS='--deny warnings' cargo doc --workspace --no-deps --document-private-items
    # The lab needs root on Debian, and its engines need the host's cgroups and a folder that is no overlay.
    container:
      image: rust:1.100-bookworm
      options: --privileged --cgroupns=host --volume /tmp
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - run: git config --global safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v3
      - run: ${{ matrix.task }}

  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - run: rustup default 1.100
      - run: cargo xtask dist
