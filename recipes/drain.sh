#!/usr/bin/env bash
# Drains the Kubernetes nodes of a pool's draining machines, then lets Fleetwright terminate them.
set -euo pipefail
pool=${1:?usage: drain.sh POOL}

fleetwright get nodeclaims --nodepool "$pool" -o json |
  jq -r '.items[] | select(any(.status.conditions[]; .type == "Draining")) | "\(.metadata.name) \(.status.providerID)"' |
  while read -r id provider; do
    node=$(kubectl get nodes -o json | jq -r --arg p "$provider" '.items[] | select(.spec.providerID == $p) | .metadata.name')
    [ -z "$node" ] || kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data
    echo "{apiVersion: fleetwright/v1, kind: Signal, spec: {instanceID: $id, state: drained}}" | fleetwright apply -f -
  done
