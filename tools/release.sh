#!/usr/bin/env bash
# Builds the release archives and their checksums: tools/release.sh VERSION [FOLDER]
set -euo pipefail
version=${1:?usage: tools/release.sh VERSION [FOLDER]}
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${2:-$root/dist}"
dist=$(cd "${2:-$root/dist}" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$root"

mkdir "$work/common" "$work/common/completion" "$work/common/testdata" "$work/archives"
cp -R README.md docs "$work/common"
cp testdata/example.onnx "$work/common/testdata"
go build -o "$work/memstat" ./cmd/memstat
for shell in bash zsh fish powershell; do
	"$work/memstat" completion "$shell" >"$work/common/completion/memstat.$shell"
done

for os in linux darwin windows; do
	for arch in amd64 arm64; do
		name=memstat_${version}_${os}_$arch
		cp -R "$work/common" "$work/$name"
		CGO_ENABLED=0 GOOS=$os GOARCH=$arch \
			go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$work/$name/" ./cmd/memstat
		if [ "$os" = windows ]; then
			(cd "$work" && zip -qr "archives/$name.zip" "$name")
		else
			tar -C "$work" -czf "$work/archives/$name.tar.gz" "$name"
		fi
	done
done

cd "$work/archives"
shasum -a 256 memstat_* >SHA256SUMS
mv ./* "$dist"
cat "$dist/SHA256SUMS"
