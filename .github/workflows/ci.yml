name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      # .ci/run installs Python 3.15 and Node.js 26 with this image's micromamba.
      # Bubblewrap creates namespaces, which requires a privileged container.
      image: mambaorg/micromamba:debian12-slim
      options: --user root --privileged --init
    steps:
      - name: Install git, so that the checkout is a repository
        run: |
          apt-get update -qq
          apt-get install -y -qq git ca-certificates
          git config --system --add safe.directory '*'
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .ci/run --without-shared
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: site
          if-no-files-found: error
