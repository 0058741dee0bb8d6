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

python3 -m venv "$work/builder"
"$work/builder/bin/pip" install --quiet --disable-pip-version-check hatchling==1.33.0

# build OS ARCH FOLDER builds a wheel, and copies its command and its licences into a folder.
build() {
	local unpacked=$work/wheel_$1_$2
	MEMSTAT_VERSION=$version GOOS=$1 GOARCH=$2 "$work/builder/bin/hatchling" build --target wheel --directory "$unpacked" >/dev/null
	python3 -m zipfile -e "$unpacked"/*.whl "$unpacked"
	mv "$unpacked"/*.whl "$work/out"
	install -m 755 "$unpacked"/memstat/bin/* "$3"
	mv "$unpacked"/*.dist-info/licenses/third_party "$3/licenses"
}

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
