apiVersion: v1
kind: Service
metadata: {name: redis}
spec: {clusterIP: None, selector: {app: redis}, ports: [{port: 6379}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis, annotations: {podupdate.io/in-place: "true"}}
spec:
  replicas: 3
  serviceName: redis
  podManagementPolicy: Parallel
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      readinessGates: [{conditionType: InPlaceUpdateReady}]
      automountServiceAccountToken: false
      volumes: [{name: data, emptyDir: {}}]
      containers:
        - name: redis
          image: example.test/redis:8.6.2
          # Each key takes 10 ms to load, so that a small data set starts as slowly as a large one.
          command: [redis-server, --protected-mode, "no", --dir, /data, --key-load-delay, "10000",
            --loading-process-events-interval-bytes, "1024"]
          startupProbe:
            exec: {command: [sh, -c, 'test "`redis-cli ping`" = PONG']}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 30
          volumeMounts: [{name: data, mountPath: /data}]
          resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {cpu: 500m, memory: 128Mi}}
