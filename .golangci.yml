version: "2"
run:
  timeout: 12m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [misspelt]
  exclusions:
    presets: [std-error-handling]
    # Exceptions go here, and not in nolint comments. Checkouts share one cache, and golangci-lint looks
    # for such a comment in the checkout that filled the cache, which may be gone.
    rules:
      - {linters: [bodyclose], path: test/faultsim/faults_test\.go} # the SDK closes what it is handed
      - {linters: [errorlint], path: manifest/dump/, text: comparing with ==} # a wrapped io.EOF is not the end
      - {linters: [nilerr], path: reconcile/launch/call\.go} # a launch with no answer stays open
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fleetwright/fleetwright]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
