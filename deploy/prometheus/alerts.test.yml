# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: a resource that stays down pages, and one that is degraded or back does not
    interval: 15s
    input_series:
      - series: 'metapool_resource_health{metapool_resource="main", metapool_type="datasource"}'
        values: 0x20
      - series: 'metapool_resource_health{metapool_resource="busy", metapool_type="datasource"}'
        values: 0.5x20
      - series: 'metapool_resource_health{metapool_resource="blip", metapool_type="datasource"}'
        values: 0 0 1x18
    alert_rule_test:
      - { alertname: MetapoolResourceDown, eval_time: 45s, exp_alerts: [] }
      - alertname: MetapoolResourceDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, metapool_resource: main, metapool_type: datasource }
            exp_annotations:
              summary: main is down
              runbook_url: docs/runbook.md#resource-down

  - name: long or endless waits fire, and a full pool with short waits does not
    interval: 15s
    input_series:
      - series: 'metapool_resource_waiting{metapool_resource="slow", metapool_type="datasource"}'
        values: 3x20
      - series: 'metapool_resource_wait_seconds_sum{metapool_resource="slow", metapool_type="datasource"}'
        values: 0+50x20
      - series: 'metapool_resource_wait_seconds_count{metapool_resource="slow", metapool_type="datasource"}'
        values: 0+100x20
      - series: 'metapool_resource_waiting{metapool_resource="stuck", metapool_type="datasource"}'
        values: 3x20
      - series: 'metapool_resource_wait_seconds_sum{metapool_resource="stuck", metapool_type="datasource"}'
        values: 0x20
      - series: 'metapool_resource_wait_seconds_count{metapool_resource="stuck", metapool_type="datasource"}'
        values: 0x20
      - series: 'metapool_resource_waiting{metapool_resource="full", metapool_type="datasource"}'
        values: 3x20
      - series: 'metapool_resource_wait_seconds_sum{metapool_resource="full", metapool_type="datasource"}'
        values: 0+1x20
      - series: 'metapool_resource_wait_seconds_count{metapool_resource="full", metapool_type="datasource"}'
        values: 0+1000x20
      - series: 'metapool_resource_waiting{metapool_resource="jobs", metapool_type="executor"}'
        values: 3x20
    alert_rule_test:
      - { alertname: MetapoolCallersWaiting, eval_time: 1m, exp_alerts: [] }
      - alertname: MetapoolCallersWaiting
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, metapool_resource: slow, metapool_type: datasource }
            exp_annotations:
              summary: Callers keep waiting for slow
              runbook_url: docs/runbook.md#callers-waiting
          - exp_labels: { severity: warning, metapool_resource: stuck, metapool_type: datasource }
            exp_annotations:
              summary: Callers keep waiting for stuck
              runbook_url: docs/runbook.md#callers-waiting

  - name: lasting timeouts page, and a stray one does not
    interval: 15s
    input_series:
      - series: 'metapool_resource_timeouts_total{metapool_resource="main", metapool_type="datasource"}'
        values: 0+2x20
      - series: 'metapool_resource_timeouts_total{metapool_resource="stray", metapool_type="datasource"}'
        values: 0 1x19
    alert_rule_test:
      - alertname: MetapoolCallersTimingOut
        eval_time: 2m30s
        exp_alerts:
          - exp_labels: { severity: critical, metapool_resource: main, metapool_type: datasource }
            exp_annotations:
              summary: Callers time out waiting for main
              runbook_url: docs/runbook.md#callers-timing-out

  - name: an executor that keeps refusing pages
    interval: 15s
    input_series:
      - series: 'metapool_executor_rejected_total{metapool_resource="jobs", metapool_type="executor"}'
        values: 0+5x20
      - series: 'metapool_executor_rejected_total{metapool_resource="calm", metapool_type="executor"}'
        values: 9x20
    alert_rule_test:
      - alertname: MetapoolExecutorRefusing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, metapool_resource: jobs, metapool_type: executor }
            exp_annotations:
              summary: jobs is refusing jobs
              runbook_url: docs/runbook.md#executor-refusing

  - name: a backlog is judged by how long it would take
    interval: 15s
    input_series:
      - series: 'metapool_executor_queue_size{metapool_resource="slow", metapool_type="executor"}'
        values: 500x20
      - series: 'metapool_executor_completed_total{metapool_resource="slow", metapool_type="executor"}'
        values: 0+15x20
      - series: 'metapool_executor_queue_size{metapool_resource="stuck", metapool_type="executor"}'
        values: 1x20
      - series: 'metapool_executor_completed_total{metapool_resource="stuck", metapool_type="executor"}'
        values: 7x20
      - series: 'metapool_executor_queue_size{metapool_resource="fast", metapool_type="executor"}'
        values: 500x20
      - series: 'metapool_executor_completed_total{metapool_resource="fast", metapool_type="executor"}'
        values: 0+15000x20
      - series: 'metapool_executor_queue_size{metapool_resource="idle", metapool_type="executor"}'
        values: 0x20
      - series: 'metapool_executor_completed_total{metapool_resource="idle", metapool_type="executor"}'
        values: 7x20
    alert_rule_test:
      - alertname: MetapoolExecutorBacklog
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, metapool_resource: slow, metapool_type: executor }
            exp_annotations:
              summary: slow has more than 30 seconds of work queued
              runbook_url: docs/runbook.md#executor-backlog
          - exp_labels: { severity: warning, metapool_resource: stuck, metapool_type: executor }
            exp_annotations:
              summary: stuck has more than 30 seconds of work queued
              runbook_url: docs/runbook.md#executor-backlog

  - name: one lost lease pages
    interval: 15s
    input_series:
      - series: 'metapool_lock_lease_expired_total{metapool_resource="billing", metapool_type="lock"}'
        values: 0x4 1x40
    alert_rule_test:
      - { alertname: MetapoolLeaseLost, eval_time: 1m, exp_alerts: [] }
      - alertname: MetapoolLeaseLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, metapool_resource: billing, metapool_type: lock }
            exp_annotations:
              summary: A holder of billing lost its lease
              runbook_url: docs/runbook.md#lease-lost
      - { alertname: MetapoolLeaseLost, eval_time: 10m, exp_alerts: [] }

  - name: Redis down or flapping fires, and one reconnect does not
    interval: 15s
    input_series:
      - series: 'metapool_redis_connection_open{metapool_resource="cache", metapool_type="redis"}'
        values: 0x20
      - series: 'metapool_redis_connection_open{metapool_resource="once", metapool_type="redis"}'
        values: 1 0 1x18
      - series: 'metapool_redis_disconnects_total{metapool_resource="shaky", metapool_type="redis"}'
        values: 0+1x20
      - series: 'metapool_redis_disconnects_total{metapool_resource="once", metapool_type="redis"}'
        values: 0 1x19
    alert_rule_test:
      - alertname: MetapoolRedisDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, metapool_resource: cache, metapool_type: redis }
            exp_annotations:
              summary: cache has no connection to Redis
              runbook_url: docs/runbook.md#redis-down
      - alertname: MetapoolRedisFlapping
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, metapool_resource: shaky, metapool_type: redis }
            exp_annotations:
              summary: shaky keeps losing its connection to Redis
              runbook_url: docs/runbook.md#redis-flapping

  - name: a new leak fires, and an old one does not
    interval: 15s
    input_series:
      - series: 'metapool_resource_leaks_total{metapool_resource="main", metapool_type="datasource"}'
        values: 0x4 1x15
      - series: 'metapool_resource_leaks_total{metapool_resource="old", metapool_type="datasource"}'
        values: 3x20
    alert_rule_test:
      - alertname: MetapoolLeak
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, metapool_resource: main, metapool_type: datasource }
            exp_annotations:
              summary: main was held past its leak threshold
              runbook_url: docs/runbook.md#leak

  - name: a service that cannot be scraped pages
    interval: 15s
    input_series:
      - series: 'up{job="metapool", instance="orders:9464"}'
        values: 1 0x19
    alert_rule_test:
      - { alertname: MetapoolScrapeFailing, eval_time: 1m, exp_alerts: [] }
      - alertname: MetapoolScrapeFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: metapool, instance: "orders:9464" }
            exp_annotations:
              summary: orders:9464 does not answer scrapes, so its other alerts are blind
              runbook_url: docs/runbook.md#scrape-failing
