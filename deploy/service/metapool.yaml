# The example service with one resource of every type, so that each row of the dashboard has data.
metapool:
  watch: true
  shutdown-timeout: 30s
  admin:
    listen: 0.0.0.0:9464 # inside the container; Compose publishes it on loopback alone
    token: ${METAPOOL_ADMIN_TOKEN}
  datasources:
    main:
      url: postgres://app@postgres/app
      password: ${DB_PASSWORD}
      max-connections: 20
      leak-threshold: 20s
      tunable:
        max-connections: { min: 4, max: 64 }
  objects:
    renderers:
      max-size: 8
      tunable: [max-size]
  memory:
    replies:
      max-bytes: 1MiB
      tunable: [max-bytes]
  redis:
    cache:
      url: redis://redis
  locks:
    reporter:
      redis: cache
  rate-limiters:
    order-api:
      limit-for-period: 100
      refill-period: 1s
      tunable: [limit-for-period]
  concurrency-limiters:
    requests:
      max-concurrent: 64
      tunable: [max-concurrent]
  executors:
    order-worker:
      kind: async
      maximum-pool-size: 8
      queue-capacity: 1000
      tunable: [maximum-pool-size]
  timers:
    clock:
      executor: order-worker
