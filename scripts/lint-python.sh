#!/bin/sh
# Runs mypy and ruff on the project's Python. Debian 12 has no ruff, so one that
# is not on PATH comes from conda-forge.
set -eu
cd "$(dirname "$0")/.."
python=test/openstack/services/python
ruff_version=0.16.9
ruff_prefix=$PWD/.tools/ruff-$ruff_version

command -v mypy >/dev/null || scripts/need.sh mypy
mypy --config-file $python/pyproject.toml --cache-dir .tools/mypy-cache $python

PATH=$PATH:$ruff_prefix/bin
if ! command -v ruff >/dev/null; then
	if ! command -v micromamba >/dev/null; then
		echo "SKIPPED: ruff. Put it on PATH (pipx install ruff==$ruff_version), or micromamba, which then fetches it." >&2
		[ -z "${CI:-}" ]
		exit
	fi
	echo "Installing ruff $ruff_version from conda-forge." >&2
	rm -rf "$ruff_prefix"
	# The program stands alone, though its package asks for a Python.
	micromamba create --quiet --yes --prefix "$ruff_prefix" --override-channels --channel conda-forge --no-deps "ruff=$ruff_version"
fi
ruff check --no-cache $python
ruff format --no-cache --diff $python
