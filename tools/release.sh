#!/usr/bin/env bash
# Builds the release archives, the Python wheels and their checksums: tools/release.sh VERSION [FOLDER]
# PLATFORMS may name fewer platforms, as in PLATFORMS=linux/amd64.
set -euo pipefail
version=${1:?usage: tools/release.sh VERSION [FOLDER]}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${2:-$root/dist}"
dist=$(cd "${2:-$root/dist}" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$root"

# copy_licences FROM TO copies the licence and notices of one library.
copy_licences() {
	mkdir -p "$2"
	find "$1" -mindepth 1 -maxdepth 1 \
		\( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname patents \) ! -name '*.go' \
		-exec cp -R {} "$2" \;
	chmod -R u+w "$2"
	if [ -z "$(ls "$2")" ]; then
		echo "no licence was found in $1" >&2
		exit 1
	fi
}

# build OS ARCH FOLDER fills a folder with the command, and with the licences of all that is linked into it.
build() (
	export CGO_ENABLED=0 GOOS=$1 GOARCH=$2
	go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$3/" ./cmd/memstat
	copy_licences "$(go env GOROOT)" "$3/licenses/go"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/memstat | sort -u |
		while read -r module folder; do
			copy_licences "$folder" "$3/licenses/$module"
		done
)

mkdir "$work/common" "$work/common/completion" "$work/common/testdata" "$work/out"
cp -R README.md docs "$work/common"
cp testdata/example.onnx "$work/common/testdata"
go build -o "$work/memstat" ./cmd/memstat
for shell in bash zsh fish powershell; do
	"$work/memstat" completion "$shell" >"$work/common/completion/memstat.$shell"
done

for platform in $platforms; do
	os=${platform%/*}
	arch=${platform#*/}
	name=memstat_${version}_${os}_$arch
	cp -R "$work/common" "$work/$name"
	build "$os" "$arch" "$work/$name"
	python3 tools/make_wheel.py "$version" "$platform" "$work/$name" "$work/out"
	if [ "$os" = windows ]; then
		(cd "$work" && python3 -m zipfile -c "out/$name.zip" "$name")
	else
		tar -C "$work" -czf "$work/out/$name.tar.gz" "$name"
	fi
done

cd "$work/out"
shasum -a 256 memstat* >SHA256SUMS
mv ./* "$dist"
cat "$dist/SHA256SUMS"
