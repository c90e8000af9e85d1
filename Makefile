# demo and test need only Go. test-race needs a C compiler too. The targets that
# use Apache Kafka need a JDK (17 or later) and Maven, and test-kafka also kcat and PostgreSQL.

export CGO_ENABLED := 0

# The library, and the harnesses that need Java, a browser or a cluster.
MODULES := . interop bench

PKGS      ?= ./... ./interop/... ./bench/...
TESTFLAGS ?=

LINT_VERSION := 2.12.2
LINT_HOME    := $(CURDIR)/bin/.golangci-lint-$(LINT_VERSION)
LINT         := $(LINT_HOME)/bin/golangci-lint
WEED         ?= $(CURDIR)/bin/.seaweedfs/bin/weed

# $(call flag,name,VARIABLE) is -name='value' if the variable is set.
flag = $(if $($(2)),-$(1)='$($(2))')

# $(call within,module) is the part of PKGS in that module, as seen from its folder.
within = $(strip $(if $(filter .,$(1)), \
	$(filter-out $(foreach m,$(filter-out .,$(MODULES)),./$(m) ./$(m)/%),$(PKGS)), \
	$(patsubst ./$(1)%,.%,$(filter ./$(1) ./$(1)/%,$(PKGS)))))

# $(call each,command) runs a command on PKGS in each module, and fails at the end if any run did.
each = failed=0; $(foreach m,$(MODULES),$(if $(call within,$(m)),(cd $(m) && $(1) $(call within,$(m))) || failed=1;)) exit $$failed

.PHONY: help build tidy demo test test-race test-kafka test-brokers test-s3 lint kafka bench nexmark bounds compile-time determinism simulate simulate-defects conformance chaos backlog growth large-group handover registry pin release-check

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' Makefile

build: ## Build the tool as bin/freshet
	go build -o bin/ ./cmd/freshet

tidy: ## Tidy the go.mod of each module
	for module in $(MODULES); do go mod tidy -C $$module || exit; done

demo: ## Count the words of Newton's Opticks on the embedded broker
	go run ./examples/wordcount "$$(go env GOROOT)/src/testdata/Isaac.Newton-Opticks.txt"

test: ## Run the tests on the embedded broker (PKGS, TESTFLAGS)
	$(call each,go test $(TESTFLAGS))

test-race: ## The same, with the race detector
	$(call each,CGO_ENABLED=1 go test -race -timeout 20m $(TESTFLAGS))

# Each package starts its own broker, so only two run at a time.
test-kafka: bin/promtool ## The same, on Apache Kafka too
	$(call each,FRESHET_TEST_KAFKA=1 go test -count 1 -p 2 -timeout 30m $(TESTFLAGS))

test-brokers: ## Run the tests that start Apache Kafka clusters of their own: three brokers, or Kafka 3.9
	FRESHET_TEST_KAFKA=1 FRESHET_TEST_THREE_BROKERS=1 go test -count 1 -timeout 20m -p 1 -v -run 'TestThree(RealBrokers|Nodes)|TestPreviousRelease' ./streams/outage_test ./internal/kafkatest/apache

test-s3: $(WEED) ## Save and restore through SeaweedFS on loopback, which it installs into bin/
	FRESHET_TEST_KAFKA=1 FRESHET_TEST_WEED="$(WEED)" go test -count 1 -v -run TestSavepointsInS3 ./cmd/freshet

$(WEED):
	micromamba create -q -y -p "$(CURDIR)/bin/.seaweedfs" -c conda-forge seaweedfs

lint: $(LINT) ## Run go vet and golangci-lint, which it installs into bin/
	$(call each,go vet)
	$(call each,$(LINT) run)

# The cache names files by their full paths, so one from a checkout that has gone gives false findings.
lint: export GOLANGCI_LINT_CACHE ?= $(LINT_HOME)/cache

# A prebuilt linter saves minutes of compiling.
$(LINT):
	{ command -v micromamba >/dev/null && \
		micromamba create -q -y -p "$(LINT_HOME)" -c conda-forge golangci-lint=$(LINT_VERSION); } || \
		GOBIN="$(LINT_HOME)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
	ln -sf $(LINT) bin/golangci-lint

# promtool checks the metrics and alerts. conda-forge's Prometheus lacks it, so it comes from the PATH
# or out of Debian's package, which is not installed, as that would start a server.
bin/promtool:
	mkdir -p bin
	if command -v promtool >/dev/null; then ln -sf "$$(command -v promtool)" $@; else \
		cd "$$(mktemp -d)" && trap 'rm -rf "$$PWD"' EXIT && \
		{ apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }; } && \
		dpkg-deb -x prometheus_*.deb . && mv usr/bin/promtool "$(CURDIR)/$@"; fi

kafka: ## Run Apache Kafka on 127.0.0.1:9092 until interrupted (PORT, NODES, KAFKA_VERSION, DATA_DIR)
	go run -C interop ./kafka $(call flag,port,PORT) $(call flag,nodes,NODES) $(call flag,version,KAFKA_VERSION) $(if $(DATA_DIR),-data-dir='$(if $(filter /%,$(firstword $(DATA_DIR))),,$(CURDIR)/)$(DATA_DIR)')

bench: ## Compare speed with Java Kafka Streams, or the last release (AGAINST=release, ONLY, SCALE, RUNS, COLLECTOR)
	go run -C bench . $(call flag,against,AGAINST) $(call flag,runs,RUNS) $(call flag,only,ONLY) $(call flag,scale,SCALE) $(call flag,collector,COLLECTOR)

nexmark: ## Compare speed with Flink SQL, on seven queries of Nexmark (ONLY, SCALE, RUNS)
	go run -C bench . -against=flink $(call flag,runs,RUNS) $(call flag,only,ONLY) $(call flag,scale,SCALE)

bounds: ## Check peak memory against its bound, on input that is made to strain it (ONLY)
	go run -C bench ./bounds $(call flag,only,ONLY)

growth: ## Check that ten times the records of one key cost at most twice as much each (ONLY, RECORDS)
	go test -C internal/dataflow/operator -count 1 -timeout 30m -run 'TestGrowth/$(ONLY)' -growth $(or $(RECORDS),10000)

compile-time: ## Compare the rebuild of a user's program with the last release's (RUNS)
	go run -C bench ./compile $(call flag,runs,RUNS)

determinism: ## Compare generated topologies with a model, under shuffled schedules (SEED)
	go run ./internal/determinism $(call flag,seed,SEED)

simulate: ## Run whole apps through thousands of faults, in virtual time (SEED)
	go run ./internal/simulation $(call flag,seed,SEED)

simulate-defects: ## Plant eight defects in turn, and show that the simulation catches each (SEED)
	go run ./internal/simulation -defects $(call flag,seed,SEED)

conformance: ## Compare results with Java Kafka Streams (SEED, CASES)
	go run -C interop ./conformance $(call flag,seed,SEED) $(call flag,cases,CASES)

chaos: ## Check results while processes and brokers crash (ROUNDS, SEED)
	go run -C interop ./chaos $(call flag,rounds,ROUNDS) $(call flag,seed,SEED)

backlog: $(WEED) ## Check the examples on a backlog, through crashes and upgrades, and beside a slow callback (ONLY)
	go run -C interop ./backlog -weed="$(WEED)" $(call flag,only,ONLY)

large-group: ## Run 80 instances, and 500 members without tasks, on Apache Kafka; time the leader's work
	FRESHET_TEST_KAFKA=1 FRESHET_TEST_LARGE_GROUPS=1 go test -count 1 -p 1 -v -run 'Eighty|FiveHundred|BesideTheFirst' -bench Leader -benchtime 1x ./internal/runtime/cluster ./streams/monitor

handover: ## Hand an app's state over between Java and Freshet
	go run -C interop ./handover

registry: ## Exchange records with Confluent's Python client, which it installs into bin/
	go run -C interop ./registry

pin: ## Pin today's format version in internal/formats/testdata (REPLACE)
	go test ./internal/formats -count 1 -run TestTodaysCodeWritesThePin -pin $(call flag,replace,REPLACE)

release-check: ## Use the last commit from outside, and build it for six platforms (ONLY)
	go run ./internal/releasecheck $(call flag,only,ONLY)
