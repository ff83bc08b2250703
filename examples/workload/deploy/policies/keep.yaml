# Kubernetes' controller may not delete a pod of an annotated StatefulSet in order to update it. It still
# scales down and replaces pods that have ended, and anyone else may delete or evict a pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: podupdate-keep-pods}
spec:
  # If this policy fails, Kubernetes rolls the set as it would without it, and the roller stands back.
  failurePolicy: Ignore
  paramKind: {apiVersion: apps/v1, kind: StatefulSet}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets/status], operations: [UPDATE]}
  matchConditions:
    # The dry run is the roller's question whether this policy is in force for a set.
    - name: the-controller-or-a-probe
      expression: >-
        request.operation == 'DELETE'
        ? request.userInfo.username == 'system:serviceaccount:kube-system:statefulset-controller'
        : request.dryRun && request.options.?fieldManager.orValue('') == 'podupdate-probe'
    - name: served
      expression: >-
        params.metadata.?annotations[?'podupdate.io/in-place'].orValue('').trim().lowerAscii() in ['true', 'operator'] &&
        params.spec.updateStrategy.type == 'RollingUpdate'
  variables:
    - name: index
      expression: int(oldObject.metadata.name.substring(size(params.metadata.name) + 1)) - params.spec.?ordinals.?start.orValue(0)
    - name: kept
      expression: >-
        request.operation == 'DELETE'
        ? oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.uid == params.metadata.uid) &&
          0 <= variables.index && variables.index < params.spec.replicas &&
          !(oldObject.status.phase in ['Failed', 'Succeeded'])
        : oldObject.metadata.uid == params.metadata.uid
  validations:
    - expression: "!variables.kept"
      reason: Forbidden
      # The roller looks for these words.
      message: its pods are updated in place
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: podupdate-keep-pods}
spec:
  policyName: podupdate-keep-pods
  validationActions: [Deny]
  # The policy is tried with each StatefulSet of the request's namespace.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
# The controller keeps trying, so a delete can arrive just after `kubectl delete --cascade=orphan` has set the pod free.
# Nothing would replace that pod, and the policy above no longer finds its set.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: podupdate-keep-orphans}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}]
  matchConditions:
    - name: the-controller
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:statefulset-controller'
  validations:
    - expression: >-
        oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'StatefulSet') ||
        !oldObject.spec.?readinessGates.orValue([]).exists(g, g.conditionType == 'InPlaceUpdateReady')
      reason: Forbidden
      message: the pod was being updated in place, and has lost its set
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: podupdate-keep-orphans}
spec: {policyName: podupdate-keep-orphans, validationActions: [Deny]}
