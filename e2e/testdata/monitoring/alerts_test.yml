# For `promtool test rules`: how long each fault must last, and which alert gives way.
# Each check lists all that fire, or all that have fired.
rule_files: [../../../examples/alerts.yml]
evaluation_interval: 1m
tests:
  - name: short faults and ordinary refusals
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_store_up{instance="a"}', values: 1x5 0 1x30}
      - {series: 'caddy_rate_limit_store_full{instance="a"}', values: 0x36}
      - {series: 'caddy_rate_limit_store_errors_total{instance="a"}', values: 0x5 900x30}
      - {series: 'caddy_rate_limit_waiting{instance="a"}', values: 0x5 100 70x30}
      - {series: 'caddy_rate_limit_max_waiting{instance="a"}', values: 100x36}
      - {series: 'caddy_rate_limit_cannot_wait_total{instance="a",zone="api"}', values: 0x5 50x30}
      - {series: 'caddy_rate_limit_evictions_total{instance="a",zone="api"}', values: 0x5 500x30}
      - {series: 'caddy_rate_limit_state_saved{instance="a"}', values: 1x5 0 0 1x30}
      - {series: 'caddy_rate_limit_decisions_total{instance="a",zone="api",outcome="refused"}', values: 0+600x36}
      - {series: 'caddy_rate_limit_decisions_total{instance="a",zone="api",outcome="allowed"}', values: 0+6000x36}
      - {series: 'caddy_rate_limit_decisions_total{instance="a",zone="quiet",outcome="refused"}', values: 0+10x36}
      - {series: 'caddy_rate_limit_decisions_total{instance="a",zone="banned_ip",outcome="refused"}', values: 0+6000x36}
    promql_expr_test:
      - {eval_time: 35m, expr: &ever 'count by (alertname) (last_over_time(ALERTS{alertstate="firing"}[1h]))', exp_samples: []}

  - name: an outage is one alert, also as it ends
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_store_up{instance="a"}', values: 1x4 0x19 1x20}
      - {series: 'caddy_rate_limit_store_errors_total{instance="a"}', values: 0x4 600+600x19 12000x20}
    promql_expr_test:
      - {eval_time: 5m, expr: &now 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 6m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitStoreDown"}', value: 1}]}
      - {eval_time: 25m, expr: *now, exp_samples: []}
      - {eval_time: 45m, expr: *ever, exp_samples: [{labels: '{alertname="RateLimitStoreDown"}', value: 1}]}

  - name: timeouts, and then an outage
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_store_up{instance="a"}', values: 1x19 0x10}
      - {series: 'caddy_rate_limit_store_errors_total{instance="a"}', values: 0+10x30}
    promql_expr_test:
      - {eval_time: 10m, expr: *now, exp_samples: []}
      - {eval_time: 12m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitStoreErrors"}', value: 1}]}
      - {eval_time: 21m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitStoreDown"}', value: 1}]}

  - name: a Redis that comes and goes
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_store_up{instance="a"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0}
      - {series: 'caddy_rate_limit_store_errors_total{instance="a"}', values: 0+300x15}
    promql_expr_test:
      - {eval_time: 15m, expr: *ever, exp_samples: [{labels: '{alertname="RateLimitStoreErrors"}', value: 1}]}

  - name: one node's outage hides no other's errors
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_store_up{instance="a"}', values: 0x15}
      - {series: 'caddy_rate_limit_store_errors_total{instance="b"}', values: 0+10x15}
    promql_expr_test:
      - {eval_time: 15m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitStoreDown"}', value: 1}, {labels: '{alertname="RateLimitStoreErrors"}', value: 1}]}

  - name: a full Redis is one alert
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_store_full{instance="a"}', values: 0x4 1x19 0x20}
      - {series: 'caddy_rate_limit_store_errors_total{instance="a"}', values: 0x4 600+600x19 12000x20}
    promql_expr_test:
      - {eval_time: 5m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitStoreFull"}', value: 1}]}
      - {eval_time: 31m, expr: *now, exp_samples: []}
      - {eval_time: 45m, expr: *ever, exp_samples: [{labels: '{alertname="RateLimitStoreFull"}', value: 1}]}

  - name: a surge of refusals
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_decisions_total{instance="a",zone="api",outcome="refused"}', values: 0+600x15}
      - {series: 'caddy_rate_limit_decisions_total{instance="a",zone="api",outcome="allowed"}', values: 0+1800x15}
    promql_expr_test:
      - {eval_time: 10m, expr: *now, exp_samples: []}
      - {eval_time: 12m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitRefusalSurge"}', value: 1}]}

  - name: a full queue is one alert, also as it empties
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_waiting{instance="a"}', values: 0x4 90x19 0x20}
      - {series: 'caddy_rate_limit_max_waiting{instance="a"}', values: 100x45}
      - {series: 'caddy_rate_limit_cannot_wait_total{instance="a",zone="api"}', values: 0x4 60+60x19 1200x20}
    promql_expr_test:
      - {eval_time: 7m, expr: *now, exp_samples: []}
      - {eval_time: 8m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitQueueFull"}', value: 1}]}
      - {eval_time: 45m, expr: *ever, exp_samples: [{labels: '{alertname="RateLimitQueueFull"}', value: 1}]}

  - name: a client past its share of the queue
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_waiting{instance="a"}', values: 20x10}
      - {series: 'caddy_rate_limit_max_waiting{instance="a"}', values: 100x10}
      - {series: 'caddy_rate_limit_cannot_wait_total{instance="a",zone="api"}', values: 0+60x10}
    promql_expr_test:
      - {eval_time: 5m, expr: *now, exp_samples: []}
      - {eval_time: 7m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitCannotWait"}', value: 1}]}

  - name: evictions in memory, beside a zone in Redis
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_crowded_out{instance="a",zone="other"}', values: 0x20}
      - {series: 'caddy_rate_limit_evictions_total{instance="a",zone="api"}', values: 0+60x20}
    promql_expr_test:
      - {eval_time: 15m, expr: *now, exp_samples: []}
      - {eval_time: 17m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitTableFull"}', value: 1}]}

  - name: evictions with Redis
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_evictions_total{instance="a",zone="api"}', values: 0+60x20}
      - {series: 'caddy_rate_limit_crowded_out{instance="a",zone="api"}', values: 0x20}
    promql_expr_test:
      - {eval_time: 15m, expr: *now, exp_samples: []}
      - {eval_time: 17m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitTableFullWithRedis"}', value: 1}]}

  - name: a state that cannot be saved
    interval: 1m
    input_series:
      - {series: 'caddy_rate_limit_state_saved{instance="a"}', values: 0x10}
    promql_expr_test:
      - {eval_time: 4m, expr: *now, exp_samples: []}
      - {eval_time: 5m, expr: *now, exp_samples: [{labels: '{alertname="RateLimitStateNotSaved"}', value: 1}]}
