#!/usr/bin/env bash
# Drains the Kubernetes nodes of a pool's draining machines, then lets Fleetwright terminate them.
# It exits 1 if it had to leave one, which is then ended by its grace period.
set -euo pipefail
pool=${1:?usage: drain.sh POOL}

draining=$(fleetwright get nodeclaims --nodepool "$pool" -o json |
  jq -r '.items[] | select([.status.conditions[].type] | index("Draining") and (index("Terminating") | not)) | .status.providerID')
status=0
for provider in $draining; do
  id=${provider##*/}
  node=$(kubectl get nodes -o json | jq -r --arg p "$provider" '.items[] | select(.spec.providerID == $p) | .metadata.name')
  if [ -z "$node" ]; then
    # Its pods may well be running, in a cluster that kubectl is not looking at.
    echo "$id has no node in this cluster: check kubectl's context" >&2
    status=1
  elif kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data --timeout 5m; then
    echo "{apiVersion: fleetwright/v1, kind: Signal, spec: {instanceID: $id, state: drained}}" | fleetwright apply -f -
  else
    status=1
  fi
done
exit $status
