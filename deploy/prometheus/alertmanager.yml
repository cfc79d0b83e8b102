route:
  receiver: ticket
  # One notification for a resource, however many replicas and symptoms it has.
  group_by: [job, metapool_resource]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: [severity="critical"]
      receiver: page

# Add your own slack_configs, pagerduty_configs or webhook_configs. Until then, alerts are only
# listed in Alertmanager.
receivers:
  - name: page
  - name: ticket

inhibit_rules:
  # A resource that is down also has waiters and timeouts, which tell nothing more.
  - source_matchers: [alertname=~"MetapoolResourceDown|MetapoolRedisDown"]
    target_matchers: [alertname!~"MetapoolResourceDown|MetapoolRedisDown"]
    equal: [job, instance, metapool_resource]
  - source_matchers: [alertname="MetapoolRedisDown"]
    target_matchers: [alertname="MetapoolResourceDown"]
    equal: [job, instance, metapool_resource]
