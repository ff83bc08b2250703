apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  setting: {{ .Values.setting }}
