# The example service with its backends and monitoring. Every port is bound to loopback.
#   METAPOOL_ADMIN_TOKEN=... DB_PASSWORD=... docker compose -f deploy/compose.yaml up --build
name: metapool

services:
  order-service:
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      METAPOOL_ADMIN_TOKEN: ${METAPOOL_ADMIN_TOKEN:?choose an admin token}
      DB_PASSWORD: ${DB_PASSWORD:?choose a database password}
    volumes:
      # The directory, because a mounted file would not follow an editor's rename.
      - ./service:/etc/metapool:ro
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9464:9464"]
    # More than drain-delay and shutdown-timeout together.
    stop_grace_period: 40s
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${DB_PASSWORD:?choose a database password}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=app]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v2.53.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.27.0
    volumes:
      - ./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:11.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_ADMIN_PASSWORD: ${METAPOOL_ADMIN_TOKEN:?choose an admin token}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/metapool.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/metapool.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/metapool.json:ro
    ports: ["127.0.0.1:3000:3000"]
