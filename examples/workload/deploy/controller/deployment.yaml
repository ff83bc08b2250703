apiVersion: apps/v1
kind: Deployment
metadata: {name: podupdate-workload, namespace: podupdate-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: podupdate-workload}
  template:
    metadata:
      labels: {app.kubernetes.io/name: podupdate-workload}
    spec:
      serviceAccountName: podupdate-workload
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: podupdate-workload}
      containers:
        - name: controller
          image: podupdate-workload
          args: [--lease-namespace=podupdate-system, "--metrics-address=:8080", "--health-address=:8081"]
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          # Memory grows with the pods of all StatefulSets and DaemonSets, so there is no limit that fits every cluster.
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
