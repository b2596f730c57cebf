# Alert rules. The chart swaps the job label's value in each selector for its release's own.
groups:
  - name: poold
    rules:
      - alert: PooldDown
        expr: absent(poold_build_info{job="poold"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} answers Prometheus.
          description: Check the pods, and that the NetworkPolicy names the monitoring namespace.

      - alert: PooldReplicaDown
        expr: up{job="poold"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          description: Check its log and its node.

      - alert: PooldRestarting
        expr: changes(process_start_time_seconds{job="poold"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} restarted {{ $value }} times in 30 minutes."
          description: If it ran out of memory, raise the limit or lower --memory-budget.

      - alert: PooldFailing
        expr: |
          sum by (namespace, job) (rate(poold_requests_total{job="poold", code=~"INTERNAL|UNKNOWN"}[5m]))
            / sum by (namespace, job) (rate(poold_requests_total{job="poold"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} fails {{ $value | humanizePercentage }} of calls."
          description: The fault is the server's, not the callers'. Its log has the errors.

      - alert: PooldRefusing
        expr: |
          sum by (namespace, job) (rate(poold_refusals_total{job="poold", reason="busy"}[5m]))
            / sum by (namespace, job) (rate(poold_requests_total{job="poold"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is too busy for {{ $value | humanizePercentage }} of calls."
          description: Add replicas, or memory if the cores are not busy.

      - alert: PooldCallersGivingUp
        expr: |
          sum by (namespace, job) (rate(poold_cancellations_total{job="poold"}[5m]))
            / sum by (namespace, job) (rate(poold_requests_total{job="poold"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.job }} are abandoned."
          description: They time out or are cancelled. Add replicas, or lengthen the deadlines.

      - alert: PooldQueueSlow
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, job, le) (rate(poold_queue_duration_seconds_bucket{job="poold"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 1% of the work of {{ $labels.job }} queues for over {{ $value | humanizeDuration }}.
          description: Add replicas or cores.

      - alert: PooldBudgetNearlyFull
        expr: |
          avg_over_time(poold_inflight_bytes{job="poold"}[5m])
            / poold_memory_budget_bytes{job="poold"} > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory budget."
          description: Calls will wait and then be refused. Add replicas or memory.

      - alert: PooldUnbalanced
        expr: |
          max by (namespace, job) (rate(process_cpu_seconds_total{job="poold"}[5m])) > 0.5
            > 3 * min by (namespace, job) (rate(process_cpu_seconds_total{job="poold"}[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One replica of {{ $labels.job }} works over three times as hard as another.
          description: Have callers use round robin over the headless Service.
