version: "2"

run:
  build-tags: [parsers]

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports run one way: root → internal/* and store/* → store → algorithms.
    depguard:
      rules:
        algorithms:
          list-mode: lax
          files: ["${base-path}/algorithms/**", "!$test"]
          allow: [github.com/caddysluice/caddy-sluice/algorithms]
          deny:
            - pkg: github.com/caddysluice/caddy-sluice
              desc: algorithms imports nothing else from this module
        store:
          list-mode: lax
          files: ["${base-path}/store/*.go", "!$test"]
          allow: [github.com/caddysluice/caddy-sluice/algorithms]
          deny:
            - pkg: github.com/caddysluice/caddy-sluice
              desc: store imports only algorithms from this module
        root:
          files: ["${base-path}/algorithms/**", "${base-path}/store/**", "${base-path}/internal/**"]
          deny:
            - pkg: github.com/caddysluice/caddy-sluice$
              desc: the root package imports the others, never the reverse
        caddy:
          files: ["${base-path}/algorithms/**", "${base-path}/store/**", "${base-path}/internal/limiter/**"]
          deny:
            - pkg: github.com/caddyserver/
              desc: the algorithms, the stores and the limiter know nothing of Caddy
        go-redis:
          files:
            - "!$test"
            - "!${base-path}/store/redis/**"
            - "!${base-path}/internal/testkit/redistest/**"
            - "!${base-path}/bench/**"
          deny:
            - pkg: github.com/redis/go-redis
              desc: only store/redis talks to Redis
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/caddysluice/caddy-sluice]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
