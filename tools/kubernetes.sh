#!/usr/bin/env bash
# Runs a command that needs the programs of a Kubernetes control plane, which it installs the first time.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -x .tools/kubernetes/bin/kube-apiserver ]; then
	command -v micromamba >/dev/null || { echo "Kubernetes is not in .tools/kubernetes: install micromamba, which fetches it" >&2; exit 1; }
	micromamba create -q -y -p "$PWD/.tools/kubernetes" -c conda-forge kubernetes-server=1.34.3 etcd=3.4.16
fi
FLEETWRIGHT_KUBERNETES=$PWD/.tools/kubernetes/bin exec "$@"
