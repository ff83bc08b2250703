# `make test` needs only Go. CONTRIBUTING.md says what the other targets need.

# A version is a line of hack/versions, or its first two numbers. A g after it turns the resize gate on.
NODE ?= 1.37
# DEPS is a set of hack/with-deps, for the targets that start a node.
DEPS ?= newest
APISERVERS ?= 1.29 1.29g 1.30 1.30g 1.31 1.31g 1.32 1.32g 1.33 1.34 1.35 1.36 1.37
SUITES ?= ./test/...
PACKAGES ?= . $(foreach dir,condition examples fake hashing inplace internal podadapter storage,./$(dir)/...)
TESTFLAGS ?=

gates = $(if $(findstring g,$1),GATES=InPlacePodVerticalScaling=true)
real-test = go test -count=1 -p=1 -timeout=30m -skip='SimulatedKubelet|WithTheFake|^Test/^fake_1' $(TESTFLAGS)

.PHONY: test lint test-node test-old-node test-vm churn test-cluster test-apiservers $(APISERVERS) test-versions simulate search bench

# CI sets TESTFLAGS in place of -short, and PACKAGES=./... to add what test/ can run on the fake.
# Several tests mostly wait, so more run at once than there are cores.
test:
	GOGC=400 go test -p=4 -parallel=8 $(or $(TESTFLAGS),-short) $(PACKAGES)

lint:
	go build ./...
	go vet ./...
	golangci-lint run

test-node:
	$(call gates,$(NODE)) hack/with-deps $(DEPS) hack/real-node $(NODE:g=) -- $(real-test) $(SUITES)

# The tests that hold for every version.
test-old-node:
	$(MAKE) test-node DEPS=floor SUITES='./test/update ./test/hashes ./test/claims' TESTFLAGS="-run='Scenarios|Hash|Restart|Verdicts|Claim|Defaults'"

test-vm:
	hack/with-deps $(DEPS) go test -c -o bin/cgroups.test ./test/cgroups
	hack/vm-node $(NODE) -- bin/cgroups.test -test.v -test.run=InForce

# test-node has a short run of the same suite.
churn:
	hack/with-deps $(DEPS) go test -c -o bin/churn.test ./test/churn
	$(call gates,$(NODE)) hack/real-node $(NODE:g=) -- bin/churn.test -test.v \
		-seed=$(or $(SEED),1) -pods=$(or $(PODS),30) -duration=$(or $(DURATION),6m)

test-cluster:
	$(if $(PODUPDATE_KUBECONFIG),,$(error name the cluster with PODUPDATE_KUBECONFIG))
	PODUPDATE_REQUIRE_CLUSTER=1 $(real-test) $(SUITES)

test-apiservers: $(APISERVERS)
$(APISERVERS):
	$(call gates,$@) hack/with-deps floor hack/real-apiserver $(@:g=) -- $(real-test) ./test/contract ./test/plans

test-versions: test-apiservers test-vm
	for version in 1.29 1.30 1.31 1.32g 1.33; do $(MAKE) test-old-node NODE=$$version || exit; done
	$(MAKE) test-node NODE=1.34 DEPS=floor
	for version in 1.35 1.36 1.37; do $(MAKE) test-node NODE=$$version || exit; done
	$(MAKE) test-node SUITES='./test/workload -run=Twins -strategy=OnDelete'

simulate:
	go test ./internal/testing/simulation -v -timeout=0 -sequences=$(or $(SEQUENCES),2000)
	go test ./internal/testing/simulation -v -timeout=0 -run=Converges -seed=1000000000 -sequences=$(or $(SEQUENCES),500)
	go test ./inplace/workload -v -timeout=0 -run=SimulatedRollouts -rollouts=$(or $(ROLLOUTS),1000)

search:
	go test ./internal/testing/search -v -timeout=0 -deep

bench:
	go test -run='^$$' -bench=. ./inplace ./hashing ./fake
