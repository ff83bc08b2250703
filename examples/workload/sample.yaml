apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
  annotations: {podupdate.io/in-place: "true"}
spec:
  replicas: 3
  serviceName: web
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      readinessGates: [{conditionType: InPlaceUpdateReady}]
      containers:
        - {name: app, image: "nginx:1.27"}
