# These apply by themselves, for any controller that uses the roller. Before Kubernetes 1.36, apply keep.yaml alone.
resources: [keep.yaml, gates.yaml]
