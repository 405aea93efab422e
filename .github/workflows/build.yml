# Builds, tests and packs Weft on each system. Tests that need the public test data are skipped.
name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  site:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: tools/web
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: build/web/site

  program:
    needs: site
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x64, runner: ubuntu-24.04 }
          - { system: linux-arm64, runner: ubuntu-24.04-arm }
          - { system: macos-arm64, runner: macos-15 }
          - { system: windows-x64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: site
          path: build/web/site

      - if: runner.os != 'Windows'
        run: |
          ./check
          tools/bundle --site=build/web/site
      - if: runner.os == 'Windows'
        shell: pwsh
        run: |
          ./check.ps1
          if ($LASTEXITCODE -ne 0) { exit $LASTEXITCODE }
          ./run.ps1 --exec cpack --config build/release/CPackConfig.cmake -B build

      - uses: actions/upload-artifact@v4
        with:
          name: weft-${{ matrix.system }}
          path: |
            build/weft.tar.xz
            build/weft.zip
          if-no-files-found: error
