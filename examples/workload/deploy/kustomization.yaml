# The controller and all of its policies, for Kubernetes 1.36 and later. See ../README.md for earlier ones.
resources: [controller, policies]
