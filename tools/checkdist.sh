#!/usr/bin/env bash
# Usage: tools/checkdist.sh VERSION
# Installs this platform's archive from dist/ as docs/guides/terraform.md says to, and uses it with no account.
set -euo pipefail
cd "$(dirname "$0")/.."
. tools/tofu.sh

version=$1
archive=$PWD/dist/fleetwright-$version-$(go env GOOS)-$(go env GOARCH).tar.gz
(cd dist && sha256sum -c --quiet SHA256SUMS)

work=$(mktemp -d) sandbox=
trap '[ -z "$sandbox" ] || kill "$sandbox"; wait; rm -rf "$work"' EXIT
cd "$work"
mkdir fleetwright && tar -xzf "$archive" -C fleetwright --strip-components 1
(cd fleetwright && sha256sum -c --quiet SHA256SUMS)
PATH=$PWD/fleetwright:$FLEETWRIGHT_TOFU/bin:$PATH
diff <(fleetwright version) <(echo "fleetwright $version")

# Each function has its zip, and the module is valid where the page puts it.
diff <(ls fleetwright/terraform/functions) <(ls "$OLDPWD/functions" | sed 's/$/.zip/')
printf 'module "fleetwright" {\n  source     = "./fleetwright/terraform"\n  quickstart = true\n}\n' >main.tf
tofu fmt -check -diff fleetwright/terraform
tofu init -plugin-dir="$FLEETWRIGHT_TOFU/plugins" >/dev/null
tofu validate

# The command line launches a machine from the archive's own example.
mkfifo exports
fleetwright sandbox --listen 127.0.0.1:0 --from fleetwright/events/quickstart.yaml >exports &
sandbox=$!
eval "$(sed '/^sandbox ready$/ {s/.*//; q;}' exports)"
fleetwright apply -f fleetwright/events/quickstart.yaml --wait --timeout 2m
fleetwright delete request quickstart --wait --timeout 2m
echo "$(basename "$archive") installs and works"
