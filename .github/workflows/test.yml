name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash # with pipefail

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}

      - name: Allow the namespaces that Phoenix and a full disk are tested in
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - run: PATH="$PATH:$CONDA/bin" make test-all

  cockroach:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      RELEASE: cockroach-v26.2.5.linux-amd64
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install CockroachDB
        run: |
          curl -fsSL --retry 3 "https://binaries.cockroachdb.com/$RELEASE.tgz" | tar -xz -C "$RUNNER_TEMP"
          echo "$RUNNER_TEMP/$RELEASE" >>"$GITHUB_PATH"

      - name: Test on three nodes, and kill one
        run: |
          make .venv/.installed-dev
          .venv/bin/python -m benchmarks.engine.cockroach tests/engine tests/effects tests/deploy

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - run: docker build -t memtrial .

      - name: Wait until it is healthy
        run: |
          docker run -d --name app --health-interval 2s \
            -e MEMTRIAL_DB=/tmp/store.db -e MEMTRIAL_TOKEN="$(openssl rand -hex 24)" \
            -e MEMTRIAL_ALLOW_HOSTS=memtrial.example.com memtrial
          for _ in {1..30}; do
            [ "$(docker inspect -f '{{.State.Health.Status}}' app)" = healthy ] && exit 0
            sleep 2
          done
          docker logs app
          exit 1
