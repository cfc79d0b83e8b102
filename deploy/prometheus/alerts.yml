# These fire when callers are hurt. A pool that is merely full fires nothing.
# Scrape at least every 30 seconds: a rate over one minute needs two samples, or it never fires.
# Put the address at which you publish the runbook in front of each runbook_url.
groups:
  - name: metapool
    rules:
      - alert: MetapoolResourceDown
        expr: metapool_resource_health == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.metapool_resource }} is down"
          runbook_url: docs/runbook.md#resource-down

      - alert: MetapoolCallersWaiting
        # `unless`, so that it also fires when nobody is served and there is no mean.
        expr: |
          metapool_resource_waiting{metapool_type!="executor"} > 0
          unless rate(metapool_resource_wait_seconds_sum[2m]) / rate(metapool_resource_wait_seconds_count[2m]) < 0.05
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Callers keep waiting for {{ $labels.metapool_resource }}"
          runbook_url: docs/runbook.md#callers-waiting

      - alert: MetapoolCallersTimingOut
        # For longer than the window, so that one stray timeout pages nobody.
        expr: rate(metapool_resource_timeouts_total[1m]) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Callers time out waiting for {{ $labels.metapool_resource }}"
          runbook_url: docs/runbook.md#callers-timing-out

      - alert: MetapoolExecutorRefusing
        expr: rate(metapool_executor_rejected_total[1m]) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.metapool_resource }} is refusing jobs"
          runbook_url: docs/runbook.md#executor-refusing

      - alert: MetapoolExecutorBacklog
        # The queue in seconds of work. It is infinite when no job ends.
        expr: metapool_executor_queue_size / rate(metapool_executor_completed_total[2m]) > 30
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.metapool_resource }} has more than 30 seconds of work queued"
          runbook_url: docs/runbook.md#executor-backlog

      - alert: MetapoolLeaseLost
        expr: increase(metapool_lock_lease_expired_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A holder of {{ $labels.metapool_resource }} lost its lease"
          runbook_url: docs/runbook.md#lease-lost

      - alert: MetapoolRedisDown
        expr: metapool_redis_connection_open == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.metapool_resource }} has no connection to Redis"
          runbook_url: docs/runbook.md#redis-down

      - alert: MetapoolRedisFlapping
        expr: increase(metapool_redis_disconnects_total[10m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.metapool_resource }} keeps losing its connection to Redis"
          runbook_url: docs/runbook.md#redis-flapping

      - alert: MetapoolLeak
        expr: increase(metapool_resource_leaks_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.metapool_resource }} was held past its leak threshold"
          runbook_url: docs/runbook.md#leak

      - alert: MetapoolScrapeFailing
        expr: up{job="metapool"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes, so its other alerts are blind"
          runbook_url: docs/runbook.md#scrape-failing
