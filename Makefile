export CGO_ENABLED := 0

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
REVISION  ?= $(shell git rev-parse --short HEAD 2>/dev/null || echo unknown)
DATE      ?= $(shell TZ=UTC0 git log -1 --format=%cd --date=format-local:%FT%TZ 2>/dev/null || date -u +%FT%TZ)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
STAMP     := -X main.version=$(VERSION) -X main.revision=$(REVISION) -X main.buildDate=$(DATE)

# The tests that start Skeg take this binary. Go's test cache cannot see it change, hence -count=1.
WITH_SKEG := SKEG_BINARY=$(CURDIR)/bin/skeg

.PHONY: build release tools test test-capped test-browser lint demo dist bench soak soak-race fuzz clean

build:
	go build -ldflags '$(STAMP)' -o bin/skeg ./cmd/skeg

# The binary that ships, for $GOOS and $GOARCH.
OUT           ?= bin/skeg
RELEASE_FLAGS ?= -trimpath
release:
	go build $(RELEASE_FLAGS) -ldflags '-s -w $(STAMP)' -o $(OUT) ./cmd/skeg

# Fetching comes first, as it may take longer than go test allows.
tools:
	go run ./internal/sandbox/fetch >/dev/null

test: build tools
	$(WITH_SKEG) go test -count=1 ./... $(ARGS)

# Holds the tests of each package, which try its stated limits, to the chart's 512 MiB. The e2e tests cap Skeg themselves.
test-capped: build tools
	$(WITH_SKEG) go test -count=1 -timeout 5m -exec 'prlimit --data=536870912' $$(go list ./... | grep -v /e2e) $(ARGS)

test-browser: build
	$(WITH_SKEG) go test -count=1 -tags browser -run TestBrowser ./internal/e2e $(ARGS)

lint:
	go mod tidy -diff
	go vet -tags browser,bench,soak ./...
	"$$(go run ./internal/sandbox/fetch -linter)" run ./...

demo: build
	go build -o bin/demo ./internal/demo
	$(WITH_SKEG) exec bin/demo $(ARGS)

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=skeg-$(VERSION)-$${platform%/*}-$${platform#*/}; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(MAKE) --no-print-directory release OUT=dist/$$name/skeg; \
		cp -R README.md CHANGELOG.md docs chart dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz > SHA256SUMS

# PEER=path runs another Keel-compatible binary through the same work.
bench: build tools
	$(WITH_SKEG) PEER=$(abspath $(PEER)) go test -count=1 -v -timeout 0 -tags bench ./internal/bench $(ARGS)

soak: build
	$(WITH_SKEG) go test -count=1 -v -timeout 0 -tags soak ./internal/soak $(ARGS)

# A short soak of a binary with the race detector, which alone needs cgo.
soak-race:
	CGO_ENABLED=1 go build -race -o bin/skeg-race ./cmd/skeg
	SKEG_UNCAPPED=1 SKEG_BINARY=$(CURDIR)/bin/skeg-race go test -count=1 -v -short -tags soak -run TestSoak ./internal/soak $(ARGS)

# Go fuzzes one test at a time, and by default may spend a whole run on shrinking one input.
FUZZTIME ?= 10s
fuzz:
	set -e; for found in $$(grep -Ro --include '*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sed 's/func //'); do \
		go test -run '^$$' -fuzz "^$${found#*:}$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s "$$(dirname "$${found%:*}")" $(ARGS); \
	done

clean:
	rm -rf bin dist
