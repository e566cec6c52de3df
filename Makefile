# `make help` lists the targets.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help

# Whatever must not reach AWS runs with these. Port 9 has no server.
OFFLINE := env -u AWS_PROFILE -u AWS_SESSION_TOKEN AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing \
	AWS_REGION=us-east-1 AWS_ENDPOINT_URL=http://127.0.0.1:9
export CDK_DISABLE_CLI_TELEMETRY := true
export CDK_DISABLE_VERSION_CHECK := 1
# This one takes a list of major versions.
export JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION := 20,22,24
export JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION := 1

CDK := node_modules/.bin/cdk --no-notices
LINT := $(firstword $(wildcard .tools/lint/bin/golangci-lint) golangci-lint)

# The packages whose tests build without the EC2 SDK, which takes minutes to compile for each set of flags.
QUICK = $(shell go list -test -f '{{.ImportPath}} {{.Deps}}' ./shared/... | awk '$$1 ~ /\.test$$/ && !/service\/ec2[] ]/ {sub(/\.test$$/, "", $$1); print $$1}')

DATA ?= $(error set DATA to the folder of reference data)
SEEDS ?= 10000
FUZZTIME ?= 2m
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Each platform compiles the EC2 SDK again, for minutes. Others: linux/arm64 darwin/arm64 windows/amd64
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)

.PHONY: help demo demo-cluster test test-quick lint race fuzz simulate check-data check-clusters check-boot bench bench-github bench-pods load synth deploy destroy dist check-dist validate-terraform invoke
.PHONY: conformance conformance-aws conformance-github conformance-kubernetes

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 24

demo: ## Tell the story on the sandbox; needs only Go
	@$(OFFLINE) go run ./shared/internal/cmd/demo

demo-cluster: ## Tell the story of pods on a real control plane; needs Go and micromamba
	@$(OFFLINE) tools/kubernetes.sh go run ./shared/internal/cmd/democluster

# The tests leave vet to `make lint`.
test: node_modules ## Run every test; needs Go and Node
	$(OFFLINE) go test -vet=off -timeout 30m ./...

test-quick: ## Run the tests that link neither the EC2 SDK nor the CDK; under a minute when warm
	$(OFFLINE) go test $(QUICK)

lint: ## Run go vet and golangci-lint on all code
	go vet ./...
	$(LINT) run --allow-serial-runners ./...

race: ## Run the race detector on the packages that build without the EC2 SDK
	$(OFFLINE) go test -vet=off -race $(QUICK)

fuzz: ## Fuzz the manifest reader and the user data merge, for FUZZTIME each
	go test ./shared/internal/manifest -run '^$$' -fuzz . -fuzztime $(FUZZTIME)
	go test ./shared/internal/model/userdata -run '^$$' -fuzz . -fuzztime $(FUZZTIME)

simulate: ## Run the fault simulation on SEEDS seeds of each kind
	$(OFFLINE) FLEETWRIGHT_SEEDS=$(SEEDS) go test ./shared/internal/test/faultsim -count 1 -timeout 0 -v -run TestPromises
	$(OFFLINE) FLEETWRIGHT_SEEDS=$$(($(SEEDS) / 10 + 1)) go test ./shared/internal/test/actions -count 1 -timeout 0 -v -run TestPromises

check-data: ## Check against the reference data in DATA
	$(OFFLINE) FLEETWRIGHT_DATA=$(abspath $(DATA)) go test -count 1 -run '^TestData' \
		$$(grep -rl --include '*_test.go' '^func TestData' ./shared | xargs -n 1 dirname | sort -u)

check-clusters: ## Run the clusters in DATA on a real control plane; needs micromamba
	$(OFFLINE) FLEETWRIGHT_DATA=$(abspath $(DATA)) tools/kubernetes.sh go test ./shared/internal/test/realcluster -count 1 -timeout 0 -v -run '^TestData'

check-boot: ## Run the runners' boot script in a throwaway Debian root; needs root and debootstrap
	$(OFFLINE) tools/bootscript.sh -v

bench: ## Measure cost, time and calls against the reference data in DATA
	$(OFFLINE) go run ./shared/internal/cmd/bench -data $(abspath $(DATA)) $(BENCH_ARGS)

bench-github: ## Measure how soon GitHub Actions jobs start, one at a time and 1,000 at once
	$(OFFLINE) FLEETWRIGHT_JOBS=1000 go test ./shared/internal/test/actions -count 1 -v -run 'WarmStart|Burst'

bench-pods: ## Measure the decisions about pods against the reference data in DATA, for about ten minutes
	$(OFFLINE) FLEETWRIGHT_DATA=$(abspath $(DATA)) go test ./shared/internal/test/podbench -v -bench . -benchtime 1x -timeout 0 -days -chart $(abspath docs/internals/day.svg)

load: ## Run the load benchmark, for about four minutes
	$(OFFLINE) go test ./shared/internal/test/e2e -run '^$$' -bench Load -benchtime 1x -timeout 0

invoke: node_modules ## Run a function under SAM, as in: make invoke FUNCTION=capacity EVENT=events/lambda/capacity-request.json
	@$(OFFLINE) go run ./shared/internal/cmd/invoke

conformance: conformance-aws conformance-github conformance-kubernetes ## Run the three checks below; needs Node and micromamba

conformance-aws: node_modules ## Check the store, the binaries, cdk deploy and the Terraform module against moto
	$(OFFLINE) tools/conformance.sh

conformance-github: ## Check the simulated GitHub and the webhook function against GitHub's schemas
	$(OFFLINE) tools/octokit.sh

# The tests that run on the newest Kubernetes too. The others mostly wait for our own timers; ON_NEWEST=^TestKube runs them all.
ON_NEWEST ?= ^TestKube(APIServer|SchedulerAgrees|EachSituation)

conformance-kubernetes: ## Check pods against a real control plane, of Kubernetes 1.34 and of the newest
	$(OFFLINE) tools/kubernetes.sh go test -p 1 -count 1 -timeout 30m -run '^TestKube' ./shared/internal/test/controlplane ./shared/internal/test/realcluster
	$(OFFLINE) KUBERNETES=newest FLEETWRIGHT_SEEDS=3 tools/kubernetes.sh go test -p 2 -count 1 -timeout 30m -run '$(ON_NEWEST)' ./shared/internal/test/controlplane ./shared/internal/test/realcluster

validate-terraform: ## Check the Terraform module's format and validity; needs micromamba
	rm -rf build/terraform && mkdir -p build/terraform && cp -R terraform/*.tf terraform/generated build/terraform
	. tools/tofu.sh; PATH=$$FLEETWRIGHT_TOFU/bin:$$PATH; cd build/terraform; tofu fmt -check -diff; \
		$(OFFLINE) tofu init -plugin-dir=$$FLEETWRIGHT_TOFU/plugins >/dev/null; $(OFFLINE) tofu validate

synth: node_modules ## Write the stack and its guard to cdk.out, with no account
	$(OFFLINE) $(CDK) synth --no-lookups --quiet $(CDK_ARGS)

deploy: node_modules ## Deploy to your AWS account, as in: make deploy CDK_ARGS='-c quickstart=true'
	$(CDK) deploy --all $(CDK_ARGS)

destroy: node_modules ## Remove a deployment from your AWS account; its guard stack refuses while machines run
	$(CDK) destroy --all $(CDK_ARGS)

dist: ## Build release archives into dist/, for PLATFORMS: the command line, the functions and the Terraform module
	tools/dist.sh $(VERSION) $(PLATFORMS)

check-dist: ## Build a trial archive from the build cache, install it and use it; needs micromamba
	TRIAL=1 $(MAKE) dist VERSION=trial PLATFORMS=$$(go env GOOS)/$$(go env GOARCH)
	$(OFFLINE) tools/checkdist.sh trial

node_modules: package-lock.json
	npm ci --no-audit --no-fund
	@touch $@
