# shellcheck shell=bash
# What the test scripts share to install their servers.

has() {
	command -v "$1" >/dev/null
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_install() {
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}
