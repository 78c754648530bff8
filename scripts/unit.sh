#!/bin/sh
# Runs every test of `go test ./...` once, and all but the exhaustive ones under the race detector.
set -eu
cd "$(dirname "$0")/.."

# These repeat, hundreds of times or on huge input, code that other tests run under the race detector, which makes them many times slower.
exhaustive='^Test\w*(AnyWrite|AtAnyOf|Redescribed|EverySelector|AreBoundedTogether|EachLimitIsExact)'
packages=$(grep -rlE --include '*_test.go' "^func ${exhaustive#^}" ./cmd ./internal | sed 's|/[^/]*$||' | sort -u)

scripts/need.sh gcc libc6-dev curl
# By default, each test binary and each kcl that a test starts sleeps for a second before it exits.
export GORACE=atexit_sleep_ms=0
# Under the race detector, scrypt takes so long that an export can miss its deadline on a busy machine.
CGO_ENABLED=1 go test -trimpath -race -gcflags=golang.org/x/crypto/scrypt=-race=false -timeout 30m -skip "$exhaustive|^TestSimulated" ./...
# shellcheck disable=SC2086 # A list of directories.
CGO_ENABLED=0 go test -trimpath -timeout 30m -run "$exhaustive" $packages
CGO_ENABLED=0 go test -trimpath -timeout 30m ./internal/testkit/sim -run '^TestSimulated' -sequences 200
