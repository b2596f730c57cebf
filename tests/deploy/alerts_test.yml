# For `promtool test rules`. Each case has one replica or namespace just past an alert's threshold
# and one short of it.
rule_files: [../../deploy/helm/poold/files/alerts.yml]
tests:
  - name: down for two minutes
    interval: 1m
    input_series:
      - {series: 'poold_build_info{job="poold"}', values: 1x4 stale}
      - {series: 'poold_build_info{job="other"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: PooldDown, exp_alerts: []}
    promql_expr_test:
      - eval_time: 8m
        expr: count by (job) (ALERTS{alertname="PooldDown", alertstate="firing"})
        exp_samples: [{labels: '{job="poold"}', value: 1}]

  - name: replicas down for seven minutes and for three
    interval: 1m
    input_series:
      - {series: 'up{job="poold", instance="past"}', values: 1 0x9}
      - {series: 'up{job="poold", instance="short"}', values: 1x4 0x5}
    promql_expr_test:
      - eval_time: 8m
        expr: count by (instance) (ALERTS{alertname="PooldReplicaDown", alertstate="firing"})
        exp_samples: &instance [{labels: '{instance="past"}', value: 1}]

  - name: three restarts and two
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="poold", instance="past"}', values: 1 2 3 4x20}
      - {series: 'process_start_time_seconds{job="poold", instance="short"}', values: 1 2 3x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (instance) (ALERTS{alertname="PooldRestarting", alertstate="firing"})
        exp_samples: *instance

  - name: shares of a thousand calls a minute
    interval: 1m
    input_series:
      - {series: 'poold_requests_total{job="poold", namespace="past", code="OK"}', values: 0+988x20}
      - {series: 'poold_requests_total{job="poold", namespace="past", code="INTERNAL"}', values: 0+12x20}
      - {series: 'poold_refusals_total{job="poold", namespace="past", reason="busy"}', values: 0+12x20}
      - {series: 'poold_cancellations_total{job="poold", namespace="past"}', values: 0+55x20}
      - {series: 'poold_requests_total{job="poold", namespace="short", code="INVALID_ARGUMENT"}', values: 0+992x20}
      - {series: 'poold_requests_total{job="poold", namespace="short", code="INTERNAL"}', values: 0+8x20}
      - {series: 'poold_refusals_total{job="poold", namespace="short", reason="busy"}', values: 0+8x20}
      - {series: 'poold_refusals_total{job="poold", namespace="short", reason="too_large"}', values: 0+99x20}
      - {series: 'poold_cancellations_total{job="poold", namespace="short"}', values: 0+45x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (namespace) (ALERTS{alertname="PooldFailing", alertstate="firing"})
        exp_samples: &namespace [{labels: '{namespace="past"}', value: 1}]
      - eval_time: 20m
        expr: count by (namespace) (ALERTS{alertname="PooldCallersGivingUp", alertstate="firing"})
        exp_samples: *namespace
      - eval_time: 20m
        expr: count by (namespace) (ALERTS{alertname="PooldRefusing", alertstate="firing"})
        exp_samples: *namespace
    alert_rule_test:
      - eval_time: 20m
        alertname: PooldRefusing
        exp_alerts:
          - exp_labels: {job: poold, namespace: past, severity: warning}
            exp_annotations:
              summary: poold is too busy for 1.2% of calls.
              description: Add replicas, or memory if the cores are not busy.

  - name: 2% and 0.5% queue for over 100 ms
    interval: 1m
    input_series:
      - {series: 'poold_queue_duration_seconds_bucket{job="poold", namespace="past", le="0.1"}', values: 0+980x20}
      - {series: 'poold_queue_duration_seconds_bucket{job="poold", namespace="past", le="1"}', values: 0+1000x20}
      - {series: 'poold_queue_duration_seconds_bucket{job="poold", namespace="past", le="+Inf"}', values: 0+1000x20}
      - {series: 'poold_queue_duration_seconds_bucket{job="poold", namespace="short", le="0.1"}', values: 0+995x20}
      - {series: 'poold_queue_duration_seconds_bucket{job="poold", namespace="short", le="1"}', values: 0+1000x20}
      - {series: 'poold_queue_duration_seconds_bucket{job="poold", namespace="short", le="+Inf"}', values: 0+1000x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (namespace) (ALERTS{alertname="PooldQueueSlow", alertstate="firing"})
        exp_samples: *namespace

  - name: a budget that stays full, and one that is full in bursts
    interval: 1m
    input_series:
      - {series: 'poold_inflight_bytes{job="poold", instance="past"}', values: 95x20}
      - {series: 'poold_memory_budget_bytes{job="poold", instance="past"}', values: 100x20}
      - {series: 'poold_inflight_bytes{job="poold", instance="short"}', values: 100x11 0 100x8}
      - {series: 'poold_memory_budget_bytes{job="poold", instance="short"}', values: 100x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (instance) (ALERTS{alertname="PooldBudgetNearlyFull", alertstate="firing"})
        exp_samples: *instance

  - name: uneven, nearly even, and uneven but nearly idle
    interval: 1m
    input_series:
      - {series: 'process_cpu_seconds_total{job="poold", namespace="past", instance="a"}', values: 0+60x20}
      - {series: 'process_cpu_seconds_total{job="poold", namespace="past", instance="b"}', values: 0+15x20}
      - {series: 'process_cpu_seconds_total{job="poold", namespace="short", instance="a"}', values: 0+60x20}
      - {series: 'process_cpu_seconds_total{job="poold", namespace="short", instance="b"}', values: 0+25x20}
      - {series: 'process_cpu_seconds_total{job="poold", namespace="idle", instance="a"}', values: 0+20x20}
      - {series: 'process_cpu_seconds_total{job="poold", namespace="idle", instance="b"}', values: 0+1x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (namespace) (ALERTS{alertname="PooldUnbalanced", alertstate="firing"})
        exp_samples: *namespace
