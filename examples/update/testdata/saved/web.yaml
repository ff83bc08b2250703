apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: "2026-12-25T19:54:41Z"
  generateName: web-6c9987754f-
  generation: 1
  labels:
    app: web
    pod-template-hash: 6c9987754f
  name: web-6c9987754f-fwfht
  namespace: default
  ownerReferences:
  - apiVersion: apps/v1
    blockOwnerDeletion: true
    controller: true
    kind: ReplicaSet
    name: web-6c9987754f
    uid: 9b590fe2-13b4-4ce2-9f61-b556a1a8527a
  resourceVersion: "336"
  uid: e414abb8-65a6-4cd0-a72a-c5d6ab83aca6
spec:
  containers:
  - image: example.test/app:v1
    imagePullPolicy: IfNotPresent
    name: web
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-gxvqf
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: node
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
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
  - name: kube-api-access-gxvqf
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
  - containerID: containerd://0dadbb78354192f219df1ea9911aec296e73026d6184fd8a6ac4c03d6318a53b
    image: example.test/app:v1
    imageID: sha256:ec074cd026f065b44d6a8a5701975917dacf9f9dc6c4f5c06eaef3db10bb58c0
    lastState: {}
    name: web
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: "2026-12-25T19:54:46Z"
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-gxvqf
      readOnly: true
      recursiveReadOnly: Disabled
  hostIP: 10.88.0.1
  hostIPs:
  - ip: 10.88.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.88.0.4
  podIPs:
  - ip: 10.88.0.4
  qosClass: BestEffort
  startTime: "2026-12-25T19:54:43Z"
