# For `promtool test rules`. Each case lists every firing alert, so no other may fire.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: no alert fires just below the thresholds
    interval: 1m
    input_series:
      - {series: 'up{job="ctcd"}', values: 1x120}
      - {series: 'ctcd_requests_total{route="/v1/decode", status="200"}', values: 0+800x120}
      - {series: 'ctcd_requests_total{route="/v1/decode", status="422"}', values: 0+146x120}
      - {series: 'ctcd_requests_total{route="/v1/decode", status="429"}', values: 0+45x120}
      - {series: 'ctcd_requests_total{route="/v1/decode", status="500"}', values: 0+9x120}
      - {series: 'ctcd_requests_total{route="/readyz", status="503"}', values: 0+100x120}
      - {series: ctcd_queue_depth, values: 15x120}
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/decode", le="1.0"}', values: 0+96x120}
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/decode", le="5.0"}', values: 0+100x120}
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/decode", le="+Inf"}', values: 0+100x120}
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/decode/batch", le="5.0"}', values: 0+9x120}
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/decode/batch", le="+Inf"}', values: 0+9x120}
      - {series: ctcd_confidence_count, values: 0+100x120}
      - {series: ctcd_confidence_sum, values: 0+90x70 6370+70x49}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}

  - name: an unreachable target
    interval: 1m
    input_series:
      - {series: 'up{job="ctcd"}', values: 1x5 0x5}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 7m, exp_samples: []}
      - {expr: *firing, eval_time: 9m, exp_samples: [{labels: '{alertname="CtcdDown"}', value: 1}]}

  - name: no target
    interval: 1m
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="CtcdDown"}', value: 1}]}

  - name: 5xx responses, regardless of successful probes
    interval: 1m
    input_series:
      - &up {series: 'up{job="ctcd"}', values: 1x120}
      - {series: 'ctcd_requests_total{route="/healthz", status="200"}', values: 0+900x20}
      - {series: 'ctcd_requests_total{route="/v1/decode", status="200"}', values: 0+98x20}
      - {series: 'ctcd_requests_total{route="/v1/decode", status="504"}', values: 0+2x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="CtcdFailing"}', value: 1}]}

  - name: 429 responses
    interval: 1m
    input_series:
      - *up
      - {series: 'ctcd_requests_total{route="/v1/decode", status="200"}', values: 0+94x20}
      - {series: 'ctcd_requests_total{route="/v1/decode", status="429"}', values: 0+6x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="CtcdRefusing"}', value: 1}]}

  - name: a persistent queue
    interval: 1m
    input_series:
      - *up
      - {series: ctcd_queue_depth, values: 17x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="CtcdQueueing"}', value: 1}]}

  - name: slow responses
    interval: 1m
    input_series:
      - *up
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/decode", le="1.0"}', values: 0+94x20}
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/decode", le="5.0"}', values: 0+100x20}
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/decode", le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="CtcdSlow"}', value: 1}]}

  - name: documents of 10 pages that take 10 to 25 s are not slow
    interval: 1m
    input_series:
      - *up
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/document", le="10.0"}', values: 0x20}
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/document", le="25.0"}', values: 0+100x20}
      - {series: 'ctcd_request_duration_seconds_bucket{route="/v1/document", le="+Inf"}', values: 0+100x20}
      - {series: 'ctcd_page_duration_seconds_bucket{le="1.0"}', values: 0x20}
      - {series: 'ctcd_page_duration_seconds_bucket{le="5.0"}', values: 0+96x20}
      - {series: 'ctcd_page_duration_seconds_bucket{le="10.0"}', values: 0+100x20}
      - {series: 'ctcd_page_duration_seconds_bucket{le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}

  - name: 6% of documents take more than 5 s per page
    interval: 1m
    input_series:
      - *up
      - {series: 'ctcd_page_duration_seconds_bucket{le="5.0"}', values: 0+94x20}
      - {series: 'ctcd_page_duration_seconds_bucket{le="10.0"}', values: 0+100x20}
      - {series: 'ctcd_page_duration_seconds_bucket{le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - expr: count by (alertname, route) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="CtcdSlow", route="/v1/document"}', value: 1}]

  - name: confidence drops from 0.9 to 0.4
    interval: 1m
    input_series:
      - *up
      - {series: ctcd_confidence_count, values: 0+100x120}
      - {series: ctcd_confidence_sum, values: 0+90x80 7240+40x39}
    promql_expr_test:
      - {expr: *firing, eval_time: 2h, exp_samples: [{labels: '{alertname="CtcdConfidenceFell"}', value: 1}]}

  - name: the same confidence drop with too few samples
    interval: 1m
    input_series:
      - *up
      - {series: ctcd_confidence_count, values: 0+1x120}
      - {series: ctcd_confidence_sum, values: 0+0.9x80 72.4+0.4x39}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}
