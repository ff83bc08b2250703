# A set as charts have it: it knows nothing of updates in place.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
spec:
  replicas: 2
  serviceName: web
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/settings.yaml") . | sha256sum }}
    spec:
      volumes: [{name: settings, configMap: {name: web}}]
      containers:
        - name: app
          image: {{ .Values.image }}
          # It reads its settings once, takes a second to start, and then tells what it started with.
          command: [sh, -c, "trap exit TERM; echo $(cat /version /settings/setting) >/index.html; sleep 1; busybox httpd -f -p 8080 -h / & wait"]
          volumeMounts: [{name: settings, mountPath: /settings}]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
          resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: {{ .Values.cpu }}, memory: 64Mi}}
