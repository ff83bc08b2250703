apiVersion: v1
kind: Namespace
metadata:
  name: podupdate-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: podupdate-workload, namespace: podupdate-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podupdate-workload}
rules:
  - {apiGroups: [apps], resources: [statefulsets, daemonsets, controllerrevisions], verbs: [list, watch]}
  # For currentRevision, the condition RolledOut, and the dry run that finds the policy.
  - {apiGroups: [apps], resources: [statefulsets/status, daemonsets/status], verbs: [patch]}
  # No delete: a pod goes only by eviction.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/status, pods/resize], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  # A restart takes its place in a PodDisruptionBudget as an eviction does.
  - {apiGroups: [policy], resources: [poddisruptionbudgets/status], verbs: [patch]}
  # The kubelet's version decides whether a sidecar or memory can change in place.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podupdate-workload}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podupdate-workload}
subjects: [{kind: ServiceAccount, name: podupdate-workload, namespace: podupdate-system}]
---
# For pre-pull. Whoever may create pods can reach a namespace's secrets, so bind this only where you need it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podupdate-workload-prepull}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
---
# For --lease-namespace=podupdate-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podupdate-workload, namespace: podupdate-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podupdate-workload], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podupdate-workload, namespace: podupdate-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podupdate-workload}
subjects: [{kind: ServiceAccount, name: podupdate-workload, namespace: podupdate-system}]
