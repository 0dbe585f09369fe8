# A Grafana dashboard. The chart turns it into JSON.
uid: podwire
title: podwire
schemaVersion: 39
refresh: 30s
time: {from: now-6h, to: now}
templating:
  list:
    - {name: datasource, type: datasource, query: prometheus}
    - name: namespace
      type: query
      datasource: &source {type: prometheus, uid: "${datasource}"}
      query: label_values(podwire_events_total, namespace)
      refresh: 2
    - name: job
      type: query
      datasource: *source
      query: label_values(podwire_events_total{namespace="$namespace"}, job)
      refresh: 2
panels:
  - title: Runs ended
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - expr: sum by (phase) (increase(podwire_run_endings_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "{{phase}}"
  - title: Failures by cause
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - expr: sum by (code, blame) (increase(podwire_failures_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "{{code}} ({{blame}})"
  - title: Event to status, 99th percentile
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - expr: histogram_quantile(0.99, sum by (consumer, le) (rate(podwire_status_latency_seconds_bucket{namespace="$namespace",job="$job"}[$__rate_interval])))
        legendFormat: "{{consumer}}"
  - title: Consumer lag, in records
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - expr: sum by (consumer) (podwire_consumer_lag_records{namespace="$namespace",job="$job"})
        legendFormat: "{{consumer}}"
  - title: Events
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: ops, min: 0}}
    targets:
      - expr: sum by (kind) (rate(podwire_events_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "{{kind}}"
  - title: Watch age
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - expr: max by (resource) (podwire_watch_age_seconds{namespace="$namespace",job="$job"})
        legendFormat: "{{resource}}"
  - title: Actions
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - expr: sum by (consumer, outcome) (increase(podwire_actions_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "{{consumer}} {{outcome}}"
  - title: Gaps
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - expr: sum by (resource) (increase(podwire_gaps_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "{{resource}}"
  - title: Dead letters
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - expr: sum by (consumer) (increase(podwire_dead_letters_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "{{consumer}}"
