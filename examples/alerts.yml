# Prometheus alerts for Sluice. Tune the thresholds to your traffic.
#
# A rule that reads ALERTS stays silent while one above it names the cause. Keep them in
# one group and in this order, which is how Prometheus evaluates them.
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
          description: >-
            `caddy rate-limit status` on that node gives the cause. Do not restart the node:
            it reports what it has admitted when Redis is back.

      - alert: RateLimitStoreFull
        expr: max_over_time(caddy_rate_limit_store_full[5m]) == 1
        labels:
          severity: warning
        annotations:
          summary: "Redis is at its maxmemory, so {{ $labels.instance }} may count new keys alone"
          description: "Raise maxmemory. `caddy rate-limit status` on that node names the zone that fills it."

      # `for` outlasts the range, so that neither one hiccup nor the end of an outage fires it.
      - alert: RateLimitStoreErrors
        expr: |
          rate(caddy_rate_limit_store_errors_total[5m]) > 0.01
          unless on (job, instance)
          ALERTS{alertname=~"RateLimitStoreDown|RateLimitStoreFull", alertstate="firing"}
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Redis keeps failing some requests of {{ $labels.instance }}, or comes and goes"
          description: >-
            Those requests are decided as in an outage. Run `caddy rate-limit status` on that node,
            and look for "Redis is unavailable" in its log. If round trips come near the store's
            timeout, relieve Redis or the network, or raise the timeout.

      # banned_ip counts only the requests of addresses that an operator has banned.
      - alert: RateLimitRefusalSurge
        expr: |
          sum by (zone) (rate(caddy_rate_limit_decisions_total{outcome="refused", zone!="banned_ip"}[5m])) > 1
          and
          sum by (zone) (rate(caddy_rate_limit_decisions_total{outcome="refused"}[5m]))
            > 0.2 * sum by (zone) (rate(caddy_rate_limit_decisions_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Zone {{ $labels.zone }} refuses over a fifth of its requests"
          description: >-
            `caddy rate-limit top` shows who is refused. Ban an attacker, raise a limit that is
            too low, or set trusted_proxies if clients share a proxy's address.

      - alert: RateLimitQueueFull
        expr: max_over_time(caddy_rate_limit_waiting[2m]) > 0.8 * caddy_rate_limit_max_waiting
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "The wait queue of {{ $labels.instance }} is over four fifths full"
          description: >-
            Clients' shares shrink as it fills, and a request past its share is refused. Look for a
            slow backend or, with `caddy rate-limit top`, a flood. Otherwise shorten delay or
            max_wait, or raise max_waiting.

      # One client can use up its share at a fifth of the queue, and one key at half.
      - alert: RateLimitCannotWait
        expr: |
          rate(caddy_rate_limit_cannot_wait_total[3m]) > 0
          unless on (job, instance)
          ALERTS{alertname="RateLimitQueueFull", alertstate="firing"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Zone {{ $labels.zone }} on {{ $labels.instance }} refuses requests that have no place to wait"
          description: >-
            A client or a key has used up its share of the wait queue. `caddy rate-limit top` shows
            who is refused. Ban it, or raise max_waiting if its requests are wanted.

      # Only a zone in Redis exports crowded_out.
      - alert: RateLimitTableFull
        expr: |
          rate(caddy_rate_limit_evictions_total[5m]) > 0
          unless on (job, instance, zone) caddy_rate_limit_crowded_out
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Zone {{ $labels.zone }} on {{ $labels.instance }} forgets keys early"
          description: >-
            A dropped key starts again with its whole limit. The least spent go first, and refused or
            banned ones last. Raise max_keys, unless this is a flood of made-up keys.

      - alert: RateLimitTableFullWithRedis
        expr: |
          rate(caddy_rate_limit_evictions_total[5m]) > 0
          and on (job, instance, zone) caddy_rate_limit_crowded_out
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Zone {{ $labels.zone }} on {{ $labels.instance }} has more keys than max_keys"
          description: >-
            A shared zone drops only copies, and stays exact while Redis is well. In an outage
            a dropped key starts afresh. Raise max_keys if that matters.

      - alert: RateLimitStateNotSaved
        expr: caddy_rate_limit_state_saved == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot save its long counts, bans and overrides"
          description: >-
            A restart would lose them. `caddy rate-limit status` on that node gives the cause.
            Free space in Caddy's data directory, or make it writable.
