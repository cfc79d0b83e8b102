# The example service. It needs an image built from deploy/Dockerfile, a PostgreSQL service, and:
#   kubectl create secret generic order-service --from-literal=METAPOOL_ADMIN_TOKEN=... --from-literal=DB_PASSWORD=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: order-service
data:
  metapool.yaml: |
    metapool:
      watch: true          # edit this ConfigMap to tune every replica for good
      drain-delay: 5s      # longer than the readiness probe takes to fail
      shutdown-timeout: 30s
      admin:
        listen: 0.0.0.0:9464
        token: ${METAPOOL_ADMIN_TOKEN}
      datasources:
        main:
          url: postgres://app@postgres/app
          password: ${DB_PASSWORD}
          max-connections: 20
          tunable:
            max-connections: { min: 4, max: 64 }
      rate-limiters:
        order-api:
          limit-for-period: 100
          refill-period: 1s
          tunable: [limit-for-period]
      executors:
        order-worker:
          kind: async
          maximum-pool-size: 8
          queue-capacity: 1000
          tunable: [maximum-pool-size]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: order-service
spec:
  replicas: 2
  selector:
    matchLabels: { app: order-service }
  template:
    metadata:
      labels: { app: order-service }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # More than drain-delay and shutdown-timeout together.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      containers:
        - name: order-service
          image: order-service:0.1.0
          envFrom:
            - secretRef: { name: order-service }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /health/live, port: admin }
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /health/live, port: admin }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: { path: /health/ready, port: admin }
            periodSeconds: 2
            failureThreshold: 2
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            # No subPath: a file that is mounted by one never sees an update.
            - { name: config, mountPath: /etc/metapool, readOnly: true }
      volumes:
        - name: config
          configMap: { name: order-service }
---
# The admin port is left out: reach it with `kubectl port-forward`.
apiVersion: v1
kind: Service
metadata:
  name: order-service
spec:
  selector: { app: order-service }
  ports:
    - { name: http, port: 80, targetPort: http }
