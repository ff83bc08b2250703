apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
  annotations: {podupdate.io/in-place: "true"}
spec:
  replicas: 3
  serviceName: web
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      # From Kubernetes 1.36 a policy adds this, so it can be left out.
      readinessGates: [{conditionType: InPlaceUpdateReady}]
      containers:
        - {name: app, image: "nginx:1.27"}
