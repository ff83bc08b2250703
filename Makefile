# `make test` needs only Go. CONTRIBUTING.md says what the other targets need.

# Versions of the real API servers that `make test-apiservers` starts. g turns the resize gate on.
APISERVERS ?= 1.29.4 1.29.4g 1.30.3 1.30.3g 1.31.4 1.31.4g 1.32.3 1.32.3g 1.33.4 1.34.3
NODE ?= 1.34.3
SUITES ?= ./test/...
TESTFLAGS ?=

gates = $(if $(findstring g,$1),GATES=InPlacePodVerticalScaling=true)
real-test = go test -count=1 -p=1 -timeout=30m -skip='SimulatedKubelet|WithTheFake' $(TESTFLAGS)

.PHONY: test lint test-node churn test-cluster test-apiservers $(APISERVERS) simulate bench

test:
	go test $(TESTFLAGS) ./...

lint:
	go build ./...
	go vet ./...
	golangci-lint run

# The cluster has no network, so the modules are downloaded first.
test-node:
	go mod download
	$(call gates,$(NODE)) hack/real-node $(NODE:g=) -- $(real-test) $(SUITES)

# test-node has a short run of the same suite. DEPS is a set of hack/with-deps.
churn:
	hack/with-deps $(or $(DEPS),floor) go test -c -o bin/churn.test ./test/churn
	$(call gates,$(NODE)) hack/real-node $(NODE:g=) -- bin/churn.test -test.v \
		-seed=$(or $(SEED),1) -pods=$(or $(PODS),30) -duration=$(or $(DURATION),6m)

test-cluster:
	$(if $(PODUPDATE_KUBECONFIG),,$(error name the cluster with PODUPDATE_KUBECONFIG))
	PODUPDATE_REQUIRE_CLUSTER=1 $(real-test) $(SUITES)

test-apiservers: $(APISERVERS)
$(APISERVERS):
	go mod download
	$(call gates,$@) hack/real-apiserver $(@:g=) -- $(real-test) ./test/contract ./test/plans

simulate:
	go test ./internal/simulation -v -timeout=0 -sequences=$(or $(SEQUENCES),2000)

bench:
	go test -run='^$$' -bench=. ./inplace ./hashing ./fake
