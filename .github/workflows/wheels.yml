# Builds and tests the wheels, as [tool.cibuildwheel] in pyproject.toml says. It publishes nothing:
# the wheels are the run's artifacts.
name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]
  pull_request:
    paths: [.github/workflows/wheels.yml, CMakeLists.txt, pyproject.toml, "kernels/cpu/**"]

permissions:
  contents: read

concurrency:
  group: wheels-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheels:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      # The runner's own clang uses MSVC's libraries. This one uses MinGW's, as the tests under Wine do.
      - name: Install clang for MinGW
        id: msys2
        if: runner.os == 'Windows'
        uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          install: mingw-w64-ucrt-x86_64-clang mingw-w64-ucrt-x86_64-gcc

      - name: Put it first on the PATH
        if: runner.os == 'Windows'
        shell: pwsh
        env:
          MSYS2: ${{ steps.msys2.outputs.msys2-location }}
        run: Add-Content $env:GITHUB_PATH "$env:MSYS2\ucrt64\bin"

      - run: python -m pip install "cibuildwheel>=4,<5"

      - run: python -m cibuildwheel --output-dir dist

      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.os }}
          path: dist/*.whl
          if-no-files-found: error
