# The example's own file. It needs `main`, `order-api` and `order-worker`, and uses the rest if
# they are declared. To run on PostgreSQL, change only the url.
metapool:
  shutdown-timeout: 10s
  admin:
    listen: 127.0.0.1:9464
    token: ${METAPOOL_ADMIN_TOKEN}

  datasources:
    main:
      url: sqlite://orders.db?mode=rwc
      max-connections: 8
      acquire-timeout: 5s
      leak-threshold: 20s
      tunable:
        max-connections: { min: 1, max: 64 }
        acquire-timeout: {}

  objects:
    renderers:
      max-size: 8
      tunable: [max-size]

  memory:
    replies:
      max-bytes: 1MiB
      tunable: [max-bytes]

  locks:
    reporter:
      scope: process

  rate-limiters:
    order-api:
      limit-for-period: 100
      refill-period: 1s
      tunable: [limit-for-period]

  concurrency-limiters:
    requests:
      max-concurrent: 64
      acquire-timeout: 2s
      tunable: [max-concurrent]

  executors:
    order-worker:
      kind: async
      maximum-pool-size: 8
      queue-capacity: 1000
      depends-on: [main]
      tunable: [maximum-pool-size, queue-capacity]
    signer:
      kind: threads
      maximum-pool-size: 4
      tunable: [maximum-pool-size]

  timers:
    clock:
      executor: order-worker
