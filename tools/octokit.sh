#!/usr/bin/env bash
# Holds the simulated GitHub and the webhook function to GitHub's own descriptions and examples, which npm installs into .tools/octokit.
set -euo pipefail
cd "$(dirname "$0")/.."

dir=$PWD/.tools/octokit
if [ ! -d "$dir/node_modules/@octokit/webhooks-examples" ]; then
	npm install --prefix "$dir" --no-audit --no-fund --no-package-lock --ignore-scripts \
		@octokit/openapi@24.0.0 @octokit/openapi-webhooks@12.1.0 @octokit/webhooks-examples@7.6.1
fi
FLEETWRIGHT_OCTOKIT=$dir/node_modules/@octokit go test -count 1 -run '^TestOctokit' ./shared/internal/test/actions "$@"
