version: "2"

run:
  build-tags: [monitoring, parsers, sdks]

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
    # Each rule lists all that a package may import from this module.
    depguard:
      rules:
        algorithms:
          list-mode: lax
          files: ["${base-path}/algorithms/**", "${base-path}/store/*.go", "!$test"]
          allow:
            - &algorithms github.com/caddysluice/caddy-sluice/algorithms
          deny: &module
            - pkg: github.com/caddysluice/caddy-sluice
              desc: imports run one way, as docs/architecture.md shows
        stores:
          list-mode: lax
          files: ["${base-path}/store/*/**", "!$test"]
          allow:
            - *algorithms
            - &contract github.com/caddysluice/caddy-sluice/store$
            - &memory github.com/caddysluice/caddy-sluice/store/memory
            - &table github.com/caddysluice/caddy-sluice/store/table
          deny: *module
        limiter:
          list-mode: lax
          files: ["${base-path}/internal/limiter/**", "!$test"]
          allow: [*algorithms, *contract]
          deny: *module
        entry:
          list-mode: lax
          files: ["${base-path}/internal/{entry,statefile}/**", "!$test"]
          allow:
            - *algorithms
            - *contract
            - *table
            - &entry github.com/caddysluice/caddy-sluice/internal/entry
          deny: *module
        engine:
          list-mode: lax
          files: ["${base-path}/internal/engine/**", "!$test"]
          allow:
            - *algorithms
            - &stores github.com/caddysluice/caddy-sluice/store
            - &limiter github.com/caddysluice/caddy-sluice/internal/limiter
            - *entry
            - github.com/caddysluice/caddy-sluice/internal/statefile
          deny: *module
        request:
          list-mode: lax
          files: ["${base-path}/internal/request/**", "!$test"]
          allow:
            - &request github.com/caddysluice/caddy-sluice/internal/request
            - &rejection github.com/caddysluice/caddy-sluice/internal/rejection
          deny: *module
        key:
          list-mode: lax
          files: ["${base-path}/internal/key/**", "!$test"]
          allow:
            - *algorithms
            - *contract
            - *request
            - *rejection
            - &key github.com/caddysluice/caddy-sluice/internal/key
          deny: *module
        top:
          list-mode: lax
          files: ["${base-path}/internal/top/**", "!$test"]
          allow: [*algorithms, *contract, *key]
          deny: *module
        llm:
          list-mode: lax
          files: ["${base-path}/internal/llm/**", "!$test"]
          allow: [*algorithms, github.com/caddysluice/caddy-sluice/internal/jsonscan]
          deny: *module
        config:
          list-mode: lax
          files: ["${base-path}/internal/config/**", "!$test"]
          allow:
            - *algorithms
            - &redis github.com/caddysluice/caddy-sluice/store/redis
            - &lease github.com/caddysluice/caddy-sluice/store/lease
            - &llm github.com/caddysluice/caddy-sluice/internal/llm
            - *request
            - *key
          deny: *module
        policy:
          list-mode: lax
          files: ["${base-path}/internal/policy/**", "!$test"]
          allow:
            - *algorithms
            - *contract
            - *request
            - *rejection
            - *key
            - *entry
            - *llm
            - &config github.com/caddysluice/caddy-sluice/internal/config
            - &routecheck github.com/caddysluice/caddy-sluice/internal/routecheck
          deny: *module
        audit:
          list-mode: lax
          files: ["${base-path}/internal/audit/**", "!$test"]
          allow:
            - *request
            - *key
            - *config
            - *routecheck
            - &policy github.com/caddysluice/caddy-sluice/internal/policy
          deny: *module
        meter:
          list-mode: lax
          files: ["${base-path}/internal/meter/**", "!$test"]
          allow: [*limiter, *request, *config, *policy, *llm]
          deny: *module
        decide:
          list-mode: lax
          files: ["${base-path}/internal/decide/**", "!$test"]
          allow: [*algorithms, *contract, *limiter, *request, *config, *policy, &meter github.com/caddysluice/caddy-sluice/internal/meter]
          deny: *module
        respond:
          list-mode: lax
          files: ["${base-path}/internal/respond/**", "!$test"]
          allow:
            - *algorithms
            - *request
            - *rejection
            - *config
            - *meter
            - &decide github.com/caddysluice/caddy-sluice/internal/decide
          deny: *module
        observe:
          list-mode: lax
          files: ["${base-path}/internal/observe/**", "!$test"]
          allow:
            - *algorithms
            - *contract
            - &engine github.com/caddysluice/caddy-sluice/internal/engine
            - *request
            - *rejection
            - *key
            - *config
            - *policy
            - *decide
            - &top github.com/caddysluice/caddy-sluice/internal/top
          deny: *module
        admin:
          list-mode: lax
          files: ["${base-path}/internal/admin/**", "!$test"]
          allow:
            - *algorithms
            - *contract
            - *engine
            - *key
            - *config
            - *policy
            - *entry
            - *request
            - *top
            - &observe github.com/caddysluice/caddy-sluice/internal/observe
            - &terminal github.com/caddysluice/caddy-sluice/internal/terminal
          deny: *module
        offline:
          list-mode: lax
          files: ["${base-path}/internal/offline/**", "!$test"]
          allow:
            - *algorithms
            - *contract
            - *limiter
            - *engine
            - *request
            - *rejection
            - *key
            - *config
            - *policy
            - *llm
            - *meter
            - *decide
            - *terminal
            - github.com/caddysluice/caddy-sluice/internal/audit
            - github.com/caddysluice/caddy-sluice/internal/offline
          deny: *module
        listed:
          list-mode: lax
          files:
            - "${base-path}/internal/**"
            - "!$test"
            - "!${base-path}/internal/{admin,audit,config,decide,engine,entry,key,limiter,llm,meter,observe,offline,policy,request,respond,statefile,testkit,top}/**"
          allow: [*algorithms]
          deny:
            - pkg: github.com/caddysluice/caddy-sluice
              desc: give a new package its rule in .golangci.yml
        testkit:
          files: ["${base-path}/*.go", "!$test"]
          deny:
            - pkg: github.com/caddysluice/caddy-sluice/internal/testkit
              desc: only tests and the benchmark use the test kit
        caddy:
          files: ["${base-path}/algorithms/**", "${base-path}/store/**", "${base-path}/internal/{limiter,engine,entry,statefile}/**"]
          deny:
            - pkg: github.com/caddyserver/
              desc: the algorithms, the stores, the limiter and the engine know nothing of Caddy
            - pkg: net/http
              desc: nor do they know of HTTP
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
