# Rates count only the /v1 routes, so that probes and scrapes do not dilute them.
groups:
  - name: ctcd
    rules:
      - alert: CtcdDown
        expr: up{job="ctcd"} == 0 or absent(up{job="ctcd"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach ctcd.

      - alert: CtcdFailing
        expr: |
          sum(rate(ctcd_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
            / sum(rate(ctcd_requests_total{route=~"/v1/.*"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 1% of requests end in a 5xx.

      - alert: CtcdRefusing
        expr: |
          sum(rate(ctcd_requests_total{route=~"/v1/.*", status="429"}[5m]))
            / sum(rate(ctcd_requests_total{route=~"/v1/.*"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of requests are rejected with 429; add cores or replicas.

      - alert: CtcdQueueing
        expr: avg_over_time(ctcd_queue_depth[5m]) > 16
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 16 requests wait for a thread; add cores or replicas.

      - alert: CtcdSlow
        expr: |
          histogram_quantile(0.95, sum by (le, route) (
            rate(ctcd_request_duration_seconds_bucket{route=~"/v1/[a-z]+", route!="/v1/document"}[5m])
          )) > 1
          or label_replace(
            histogram_quantile(0.95, sum by (le) (rate(ctcd_page_duration_seconds_bucket[5m]))) > 5,
            "route", "/v1/document", "", ""
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The p95 latency exceeds 1 s per request, or 5 s per page for documents.

      - alert: CtcdConfidenceFell
        expr: |
          sum(rate(ctcd_confidence_sum[30m])) / sum(rate(ctcd_confidence_count[30m]))
            < 0.75 * sum(rate(ctcd_confidence_sum[1d] offset 30m))
              / sum(rate(ctcd_confidence_count[1d] offset 30m))
          and sum(increase(ctcd_confidence_count[30m])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Mean confidence is more than 25% below the previous day's; check the inputs.
