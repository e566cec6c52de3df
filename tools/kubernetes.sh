#!/usr/bin/env bash
# Runs a command that needs the programs of a Kubernetes control plane, which it installs the first time.
# They are those of 1.34 or, with KUBERNETES=newest, the newest that conda-forge has.
set -euo pipefail
cd "$(dirname "$0")/.."

pinned=1.34.3
version=$pinned dir=.tools/kubernetes etcd=etcd=3.4.16
need_micromamba() { command -v micromamba >/dev/null || { echo "install micromamba, which fetches Kubernetes into .tools" >&2; exit 1; }; }

if [ "${KUBERNETES:-}" = newest ]; then
	need_micromamba
	version=$(micromamba search --json -c conda-forge kubernetes-server | grep -o '"version": *"[0-9.]*"' | cut -d '"' -f 4 | sort -V | tail -n 1)
	if [ "$version" != $pinned ]; then dir=.tools/kubernetes-$version etcd=etcd; fi
	# While the newest is a 1.34, it stands in for 1.35, whose kube-scheduler nominates a pod that waits for its volume.
	if [[ $version == 1.34.* ]]; then export FLEETWRIGHT_KUBERNETES_GATES=NominatedNodeNameForExpectation=true; fi
	echo "Kubernetes $version ${FLEETWRIGHT_KUBERNETES_GATES:-}" >&2
fi

if [ ! -x "$dir/bin/kube-apiserver" ]; then
	need_micromamba
	micromamba create -q -y -p "$PWD/$dir" -c conda-forge "kubernetes-server=$version" "$etcd"
fi
FLEETWRIGHT_KUBERNETES=$PWD/$dir/bin exec "$@"
