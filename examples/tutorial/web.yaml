apiVersion: v1
kind: PodTemplate
metadata: {name: web}
template:
  metadata:
    labels: {app: web}
  spec:
    containers:
      - name: app
        image: nginx:1.27
        resources:
          requests: {cpu: 50m}
          limits: {cpu: 200m}
