#!/usr/bin/env bash
# Runs the runners' boot script in a throwaway Debian root, with the real apt. Needs root, debootstrap and a Debian mirror.
set -euo pipefail
cd "$(dirname "$0")/.."

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
# These four are on Canonical's images before any script runs.
debootstrap --variant=minbase --include=curl,ca-certificates,python3,sudo bookworm "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
cp /etc/hosts "$root/etc/hosts"
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # so no package starts a service
chmod +x "$root/usr/sbin/policy-rc.d"

# Ubuntu has these packages and this Debian does not, so empty ones stand in.
for name in docker-buildx docker-compose-v2; do
	mkdir -p "$root/tmp/$name/DEBIAN"
	printf 'Package: %s\nVersion: 0\nArchitecture: all\nMaintainer: none\nDescription: a stand-in\n' "$name" >"$root/tmp/$name/DEBIAN/control"
	chroot "$root" sh -c "dpkg-deb --build /tmp/$name && dpkg -i /tmp/$name.deb" >/dev/null
done

touch "$root/throwaway"
FLEETWRIGHT_DEBIAN_ROOT=$root go test -count 1 -timeout 30m -run '^TestTheBootScriptInADebianRoot$' ./shared/internal/test/actions "$@"
