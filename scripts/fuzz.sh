#!/bin/sh
# Runs each fuzz target in turn. Usage: fuzz.sh [TIME FOR EACH]
set -eu
cd "$(dirname "$0")/.."

git grep -E '^func Fuzz' -- '*_test.go' | while IFS=':(' read -r file declaration _; do
	echo "${declaration#func } in $file"
	go test "./${file%/*}" -run '^$' -fuzz "^${declaration#func }\$" -fuzztime "${1:-30s}" </dev/null
done
