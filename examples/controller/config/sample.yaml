apiVersion: example.podupdate.io/v1alpha1
kind: PodSet
metadata:
  name: web
spec:
  replicas: 5
  maxUnavailable: 1
  gracePeriodSeconds: 2
  prePull: true
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.27
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {cpu: 200m, memory: 128Mi}
