apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: "2026-12-25T19:54:43Z"
  finalizers:
  - batch.kubernetes.io/job-tracking
  generateName: once-
  generation: 1
  labels:
    batch.kubernetes.io/controller-uid: fa742133-3ee6-44f8-8765-96e142b98c72
    batch.kubernetes.io/job-name: once
    controller-uid: fa742133-3ee6-44f8-8765-96e142b98c72
    job-name: once
  name: once-ctp4z
  namespace: default
  ownerReferences:
  - apiVersion: batch/v1
    blockOwnerDeletion: true
    controller: true
    kind: Job
    name: once
    uid: fa742133-3ee6-44f8-8765-96e142b98c72
  resourceVersion: "340"
  uid: 7377f31d-8cc7-42ba-9fa7-e4878ff197bf
spec:
  containers:
  - image: example.test/app:v1
    imagePullPolicy: IfNotPresent
    name: once
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-gmn8t
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: node
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Never
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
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
  - name: kube-api-access-gmn8t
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
    lastTransitionTime: "2026-12-25T19:54:46Z"
    observedGeneration: 1
    status: "True"
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: "2026-12-25T19:54:43Z"
    observedGeneration: 1
    status: "True"
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: "2026-12-25T19:54:46Z"
    observedGeneration: 1
    status: "True"
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: "2026-12-25T19:54:46Z"
    observedGeneration: 1
    status: "True"
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: "2026-12-25T19:54:43Z"
    observedGeneration: 1
    status: "True"
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://198fc1a51c5cca95fa46c2ed34464e07240fdb10685bd33ac7b9453c78d42876
    image: example.test/app:v1
    imageID: sha256:ec074cd026f065b44d6a8a5701975917dacf9f9dc6c4f5c06eaef3db10bb58c0
    lastState: {}
    name: once
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: "2026-12-25T19:54:46Z"
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-gmn8t
      readOnly: true
      recursiveReadOnly: Disabled
  hostIP: 10.88.0.1
  hostIPs:
  - ip: 10.88.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.88.0.5
  podIPs:
  - ip: 10.88.0.5
  qosClass: BestEffort
  startTime: "2026-12-25T19:54:43Z"
