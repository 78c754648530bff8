#!/bin/sh
# Builds what is released into dist/: archives, packages and their checksums.
# TARGETS narrows the systems, as in TARGETS=linux/amd64.
set -eu
cd "$(dirname "$0")/.."
scripts/need.sh zip

targets=${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}
out=$PWD/dist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$out"
mkdir "$out"
umask 022
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export SOURCE_DATE_EPOCH CGO_ENABLED=0

# Go takes the version from the commit or its tag, so a package has the one that its kcl prints.
go build -trimpath -buildvcs=true -o "$work/kcl" ./cmd/kcl
version=$(go version -m "$work/kcl" | awk '$1 == "mod" { sub(/^v/, "", $3); print $3 }')
if [ "$version" = "(devel)" ]; then
	echo "Go found no version for this checkout, as in a git worktree. Run this in a clone." >&2
	exit 1
fi

shared=$work/shared
mkdir -p "$shared/man" "$shared/completions"
cp -r README.md CHANGELOG.md CONTRIBUTING.md docs examples "$shared"
go run -trimpath ./internal/manual/mkman "$version" "$shared/man"
gzip -9n "$shared"/man/*.1
for shell in bash zsh fish powershell; do
	"$work/kcl" completion "$shell" >"$shared/completions/kcl.$shell"
done
mv "$shared/completions/kcl.powershell" "$shared/completions/kcl.ps1"

config=$PWD/scripts/nfpm.yaml
for target in $targets; do
	os=${target%/*} arch=${target#*/}
	name=kcl_${version}_${os}_$arch
	echo "Building $name" >&2
	cp -r "$shared" "$work/$name"
	GOOS=$os GOARCH=$arch go build -trimpath -buildvcs=true -ldflags '-s -w' -o "$work/$name/" ./cmd/kcl
	if [ "$os" = windows ]; then
		(cd "$work" && zip -qr "$out/$name.zip" "$name")
	else
		tar -C "$work" --owner 0 --group 0 -czf "$out/$name.tar.gz" "$name"
	fi
	if [ "$os" = linux ]; then
		for format in deb rpm; do
			(cd "$work/$name" && VERSION=$version ARCH=$arch "$NFPM" package --config "$config" --packager "$format" --target "$out" >&2)
		done
	fi
done

cd "$out"
sha256sum -- * >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" .
ls
