apiVersion: v1
kind: Namespace
metadata: {name: podset-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: podset-controller, namespace: podset-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podset-controller}
rules:
  - {apiGroups: [example.podupdate.io], resources: [podsets], verbs: [list, watch]}
  - {apiGroups: [example.podupdate.io], resources: [podsets/status], verbs: [patch]}
  # Pre-pull and staleEnv need no more than this.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  # For the readiness gate.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  # No delete: a claim outlives its pod and its set.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  # The kubelet's version decides whether a sidecar can change in place.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podset-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podset-controller}
subjects: [{kind: ServiceAccount, name: podset-controller, namespace: podset-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podset-leader, namespace: podset-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podset-controller], verbs: [get, update]}
  # The election records an event.
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podset-leader, namespace: podset-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podset-leader}
subjects: [{kind: ServiceAccount, name: podset-controller, namespace: podset-system}]
