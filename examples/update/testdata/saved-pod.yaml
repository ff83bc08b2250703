apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: "2026-12-25T08:02:23Z"
  generateName: db-
  generation: 1
  labels:
    app: db
    apps.kubernetes.io/pod-index: "0"
    controller-revision-hash: db-77c6886c54
    statefulset.kubernetes.io/pod-name: db-0
  name: db-0
  namespace: default
  ownerReferences:
  - apiVersion: apps/v1
    blockOwnerDeletion: true
    controller: true
    kind: StatefulSet
    name: db
    uid: 0de61ca4-ec90-4d40-839a-8b8c7f4304f3
  resourceVersion: "242"
  uid: c8139639-edd5-47c7-b189-c3e1aa855afc
spec:
  containers:
  - image: postgres:16.3
    imagePullPolicy: IfNotPresent
    name: db
    resources:
      limits:
        memory: 1Gi
      requests:
        memory: 1Gi
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-llrlp
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  hostname: db-0
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  subdomain: db
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: data
    persistentVolumeClaim:
      claimName: data-db-0
  - name: kube-api-access-llrlp
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
            path: namespace
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: "2026-12-25T08:02:23Z"
    message: '0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.
      not found'
    observedGeneration: 1
    reason: Unschedulable
    status: "False"
    type: PodScheduled
  phase: Pending
  qosClass: Burstable
