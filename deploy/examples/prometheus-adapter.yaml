# Values for the prometheus-adapter chart that publish the metric behind
# autoscaling.queueMilliseconds. An idle replica reports 0.
rules:
  custom:
    - seriesQuery: poold_queue_duration_seconds_count{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {matches: ^.*$, as: poold_mean_queue_seconds}
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(poold_queue_duration_seconds_sum{<<.LabelMatchers>>}[1m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(<<.Series>>{<<.LabelMatchers>>}[1m])), 0.001)
