# Prometheus alerts for Sluice. Tune the thresholds to your traffic.
groups:
  - name: sluice
    rules:
      - alert: RateLimitStoreDown
        expr: caddy_rate_limit_store_up == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis, so its limits are not shared"
          description: "`caddy rate-limit status` on that node gives the cause."

      - alert: RateLimitStoreFull
        expr: max_over_time(caddy_rate_limit_store_full[5m]) == 1
        labels:
          severity: warning
        annotations:
          summary: "Redis is at its maxmemory, so {{ $labels.instance }} may count new keys alone"
          description: "`caddy rate-limit status` on that node names the zone that fills it."

      - alert: RateLimitRefusalSurge
        expr: |
          sum by (zone) (rate(caddy_rate_limit_decisions_total{outcome="refused"}[5m])) > 1
          and
          sum by (zone) (rate(caddy_rate_limit_decisions_total{outcome="refused"}[5m]))
            > 0.2 * sum by (zone) (rate(caddy_rate_limit_decisions_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Zone {{ $labels.zone }} refuses over a fifth of its requests"
          description: "An attack, a limit that is too low, or clients that share a proxy's address."

      - alert: RateLimitTableFull
        expr: rate(caddy_rate_limit_evictions_total[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Zone {{ $labels.zone }} on {{ $labels.instance }} forgets keys early"
          description: "Raise max_keys, unless this is a flood of made-up keys."

      - alert: RateLimitStateNotSaved
        expr: caddy_rate_limit_state_saved == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot save its long counts, bans and overrides"
          description: "A restart would lose them. caddy rate-limit status names the cause."
