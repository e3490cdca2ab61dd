name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash # which adds pipefail

env:
  SLUICE_VERSION: ${{ github.ref_name }}

jobs:
  check:
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read

  binaries:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      matrix:
        os: [linux, darwin, windows, freebsd]
        arch: [amd64, arm64]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          # go.mod names the oldest Go that works, and a release needs the latest fixes.
          go-version: "1.26"
          check-latest: true
          cache: false
      - name: Build and pack
        env:
          GOOS: ${{ matrix.os }}
          GOARCH: ${{ matrix.arch }}
        run: |
          binary=caddy$(go env GOEXE)
          archive=dist/caddy-sluice_${SLUICE_VERSION#v}_${GOOS}_$GOARCH
          scripts/build --output "$binary"
          mkdir dist
          if [[ $GOOS == windows ]]; then
            zip "$archive.zip" "$binary" LICENSE
          else
            tar -czf "$archive.tar.gz" "$binary" LICENSE
          fi
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.os }}-${{ matrix.arch }}
          path: dist/
          if-no-files-found: error
          retention-days: 7

  image:
    needs: [check, binaries]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Build and push
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          tags=(--tag "$image:${SLUICE_VERSION#v}")
          if [[ $SLUICE_VERSION != *-* ]]; then tags+=(--tag "$image:latest"); fi
          # The default builder may be unable to make an image for several platforms.
          docker buildx create --use --driver docker-container
          docker buildx build --platform linux/amd64,linux/arm64 --build-arg SLUICE_VERSION "${tags[@]}" --push .

  # This job may write to the repository, so it runs none of the code that was built.
  release:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum caddy-sluice_* >checksums.txt
          flags=(--verify-tag --generate-notes)
          if [[ $SLUICE_VERSION == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$SLUICE_VERSION" "${flags[@]}" caddy-sluice_* checksums.txt
