# The least that the tutorial's controller needs, in the namespace "tutorial".
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: tutorial}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: web, namespace: tutorial}
rules:
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/status, pods/resize], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web, namespace: tutorial}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web}
subjects: [{kind: ServiceAccount, name: web, namespace: tutorial}]
---
# For KubeletVersion. Nodes belong to no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tutorial-web}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tutorial-web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tutorial-web}
subjects: [{kind: ServiceAccount, name: web, namespace: tutorial}]
