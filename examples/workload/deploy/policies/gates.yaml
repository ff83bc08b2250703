# The first write of a new pod's status opens its readiness gate, so it turns Ready with no controller running.
# That holds for a set that is no longer served too, whose old revisions may name the gate.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: podupdate-open-gate}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchExpressions: [{key: controller-revision-hash, operator: Exists}]}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}]
  matchConditions:
    - name: never-set
      expression: >-
        object.spec.?readinessGates.orValue([]).exists(g, g.conditionType == 'InPlaceUpdateReady') &&
        has(object.status.conditions) && !object.status.conditions.exists(c, c.type == 'InPlaceUpdateReady') &&
        object.metadata.?ownerReferences.orValue([]).exists(o, o.apiVersion == 'apps/v1')
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/status/conditions/-', value: {'type': 'InPlaceUpdateReady', 'status': 'True'}}]"
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: podupdate-open-gate}
spec: {policyName: podupdate-open-gate}
---
# The pods of an annotated StatefulSet get the readiness gate, so that no template or old revision has to name it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: podupdate-add-gate-statefulsets}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: apps/v1, kind: StatefulSet}
  matchConstraints:
    objectSelector: {matchExpressions: [{key: controller-revision-hash, operator: Exists}]}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  matchConditions:
    - name: served
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(o, o.uid == params.metadata.uid) &&
        params.metadata.?annotations[?'podupdate.io/in-place'].orValue('').trim().lowerAscii() in ['true', 'operator'] &&
        !object.spec.?readinessGates.orValue([]).exists(g, g.conditionType == 'InPlaceUpdateReady')
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.readinessGates) ? [] : [JSONPatch{op: 'add', path: '/spec/readinessGates', value: []}]) +
          [JSONPatch{op: 'add', path: '/spec/readinessGates/-', value: {'conditionType': 'InPlaceUpdateReady'}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: podupdate-add-gate-statefulsets}
spec:
  policyName: podupdate-add-gate-statefulsets
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
# The pods of an annotated DaemonSet get the readiness gate, so that no template or old revision has to name it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: podupdate-add-gate-daemonsets}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: apps/v1, kind: DaemonSet}
  matchConstraints:
    objectSelector: {matchExpressions: [{key: controller-revision-hash, operator: Exists}]}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  matchConditions:
    - name: served
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(o, o.uid == params.metadata.uid) &&
        params.metadata.?annotations[?'podupdate.io/in-place'].orValue('').trim().lowerAscii() in ['true', 'operator'] &&
        !object.spec.?readinessGates.orValue([]).exists(g, g.conditionType == 'InPlaceUpdateReady')
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.readinessGates) ? [] : [JSONPatch{op: 'add', path: '/spec/readinessGates', value: []}]) +
          [JSONPatch{op: 'add', path: '/spec/readinessGates/-', value: {'conditionType': 'InPlaceUpdateReady'}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: podupdate-add-gate-daemonsets}
spec:
  policyName: podupdate-add-gate-daemonsets
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
