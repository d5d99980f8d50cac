name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: rust:1.95-bookworm
      # One test mounts a small file system, to fill it.
      options: --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    steps:
      - uses: actions/checkout@v4
        with:
          path: wavetap
      # The real profiles belong to others, and are kept in a repository of their own.
      # Without it, the tests that need them are skipped.
      - if: vars.TEST_DATA_REPOSITORY != ''
        uses: actions/checkout@v4
        with:
          repository: ${{ vars.TEST_DATA_REPOSITORY }}
          token: ${{ secrets.TEST_DATA_TOKEN || github.token }}
          path: shared
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup component add clippy rustfmt
      - run: wavetap/.ci/run
        env:
          WAVETAP_TEST_WITHOUT_DATA: ${{ vars.TEST_DATA_REPOSITORY == '' && '1' || '' }}
