resources: [rbac.yaml, deployment.yaml]
images:
  # Name the image that you have built from ../../Dockerfile.
  - {name: podupdate-workload, newName: podupdate-workload, newTag: dev}
