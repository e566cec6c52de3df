#!/usr/bin/env bash
# Usage: tools/dist.sh VERSION OS/ARCH...
# Builds one archive for each platform into dist/. Each holds the command line, the Terraform module with the functions, and the docs.
# A Linux platform also gets an OCI image of the command line.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$1
ldflags="-s -w -X github.com/fleetwright/fleetwright/shared/internal/model/release.Stamp=$version"
# A release is static and holds no local path. Either flag recompiles every package, so CI's trial archive is built as the tests are.
build_cli=(env CGO_ENABLED=0 go build -trimpath)
if [ "${TRIAL:-}" ]; then build_cli=(go build); fi
rm -rf dist
mkdir -p dist/functions

CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build -trimpath -tags lambda.norpc -ldflags "$ldflags" -o dist/functions/ ./functions/...
go run ./tools/zipfunctions dist/functions/*

for platform in "${@:2}"; do
	name=fleetwright-$version-${platform/\//-}
	dir=dist/$name
	mkdir -p "$dir/terraform"
	GOOS=${platform%/*} GOARCH=${platform#*/} "${build_cli[@]}" -ldflags "$ldflags" -o "$dir/" ./cmd/fleetwright
	if [[ $platform == linux/* ]]; then
		go run ./tools/ociimage "$dir/fleetwright" "${platform#*/}" "$version" dist/image
		tar -C dist/image -cf "$dir.oci.tar" oci-layout index.json blobs
		rm -r dist/image
	fi
	cp -R README.md CHANGELOG.md docs events recipes schemas "$dir"
	# Not the whole folder, which may hold someone's state.
	cp -R terraform/*.tf terraform/generated dist/functions "$dir/terraform"
	sums=$(cd "$dir" && find . -type f -print0 | sort -z | xargs -0 sha256sum)
	echo "$sums" >"$dir/SHA256SUMS"
	tar -C dist -czf "$dir.tar.gz" "$name"
	rm -r "$dir"
done

rm -r dist/functions
(cd dist && sha256sum -- fleetwright-* >SHA256SUMS)
