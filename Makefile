# The sandbox compiles its programs with these settings too, so that Go's cache serves both.
BUILD := CGO_ENABLED=0 go build -trimpath

GOLANGCI_VERSION := v2.12.2
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
HELM := .tools/helm-4.2/bin/helm
NFPM_VERSION := v2.48.0
NFPM := .tools/nfpm-$(NFPM_VERSION)/nfpm

.NOTPARALLEL:
.PHONY: build dist demo test lint test-unit test-e2e test-openstack test-long test-conformance fuzz golden bench picture

build:
	$(BUILD) -o bin/kcl ./cmd/kcl

dist: $(NFPM)
	@NFPM=$(abspath $(NFPM)) scripts/dist.sh

demo:
	@scripts/demo.sh

test: lint test-unit test-e2e test-openstack

# The linter's cache is the checkout's own. A shared one replays findings under the paths
# of another checkout, and where that is gone, without the exceptions that its files made.
lint: export GOLANGCI_LINT_CACHE := $(abspath .tools/lint-cache)
lint: $(GOLANGCI)
	@scripts/need.sh shellcheck
	CGO_ENABLED=0 GOFLAGS=-trimpath $(GOLANGCI) run
	find . -name '*.sh' -not -path './.*' -exec shellcheck -x -P SCRIPTDIR .ci/run {} +
	scripts/lint-python.sh
	go mod tidy -diff

test-unit:
	@scripts/unit.sh

test-e2e: $(HELM)
	@PATH="$(abspath $(dir $(HELM))):$$PATH" scripts/e2e.sh

test-openstack:
	@scripts/openstack.sh

test-long:
	@scripts/long.sh

test-conformance:
	@scripts/conformance.sh

fuzz:
	@scripts/fuzz.sh

golden:
	go test ./internal/manual -run Stale -update
	go test ./internal/spec/shape -run Generated -update
	KCL_TEST_UPDATE=1 go test ./internal/nodeconfig ./internal/converge -run Golden
	go test ./internal/tui/dashboard ./internal/tui/live ./internal/tui/wizard -run 'Views$$' -update

bench:
	@scripts/bench.sh $(ONLY)

picture:
	@KCL_TEST_PICTURES=$(abspath docs) scripts/e2e.sh -run TestTerminal

$(GOLANGCI):
	GOBIN=$(abspath $(@D)) CGO_ENABLED=0 go install -trimpath github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

# conda-forge's build takes seconds to install, and compiling takes minutes.
$(HELM):
	if command -v micromamba >/dev/null; then micromamba create -q -y -p $(abspath $(@D)/..) -c conda-forge kubernetes-helm=4.2.0; \
	else GOBIN=$(abspath $(@D)) CGO_ENABLED=0 go install -trimpath helm.sh/helm/v4/cmd/helm@v4.2.4; fi

$(NFPM):
	GOBIN=$(abspath $(@D)) CGO_ENABLED=0 go install -trimpath github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
