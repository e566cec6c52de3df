#!/usr/bin/env bash
# Runs every TestMoto test against a moto server of its own, on loopback. Arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")/.."

moto=.tools/moto/bin/moto_server
log=${MOTO_LOG:-build/moto.log}
if [ ! -x $moto ]; then
	command -v micromamba >/dev/null || { echo "moto is not in .tools/moto: install micromamba, which fetches it" >&2; exit 1; }
	micromamba create -q -y -p "$PWD/.tools/moto" -c conda-forge python=3.12 moto=5.1.22 flask flask-cors jsonpath-ng
fi

. tools/tofu.sh

# The provider sleeps for minutes while it waits for SQS, so by default that test runs beside the rest, with a moto of its own.
if (($# == 0)); then
	slow='^TestMotoTerraformFromApplyToDestroy$' status=0
	MOTO_LOG=build/moto-terraform.log tools/conformance.sh -run "$slow" &
	tools/conformance.sh -skip "$slow" || status=1
	wait $! || status=1
	exit $status
fi

mkdir -p build
: >$log
# moto would run functions in Docker, so it is told of a Docker that is not there.
DOCKER_HOST="unix://$PWD/build/no-docker" $moto -H 127.0.0.1 -p 0 >>$log 2>&1 &
pid=$! waited=0
trap 'kill $pid 2>/dev/null || true; wait' EXIT
until url=$(grep -o -m 1 'http://127\.0\.0\.1:[0-9]*' $log); do
	if ! kill -0 $pid 2>/dev/null || ((++waited > 300)); then
		echo "moto did not start:" >&2
		cat $log >&2
		exit 1
	fi
	sleep 0.2
done

# One package at a time, because moto is not thread-safe.
packages=$(grep -rl --include '*_test.go' '^func TestMoto' ./shared ./infra | xargs -n 1 dirname | sort -u)
# shellcheck disable=SC2086
FLEETWRIGHT_MOTO_URL=$url go test -p 1 -count 1 -timeout 30m -run '^TestMoto' $packages "$@" || { echo "moto's log is $log" >&2; exit 1; }
