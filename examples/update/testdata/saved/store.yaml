apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: "2026-12-25T19:54:41Z"
  generateName: store-
  generation: 1
  labels:
    app: store
    apps.kubernetes.io/pod-index: "0"
    controller-revision-hash: store-5b49b7c9bf
    statefulset.kubernetes.io/pod-name: store-0
  name: store-0
  namespace: default
  ownerReferences:
  - apiVersion: apps/v1
    blockOwnerDeletion: true
    controller: true
    kind: StatefulSet
    name: store
    uid: 33a869ed-de26-4ac9-8101-4aaf3829a5db
  resourceVersion: "333"
  uid: 1d83f176-3153-44de-97e3-664d63493c68
spec:
  containers:
  - image: example.test/app:v1
    imagePullPolicy: IfNotPresent
    name: store
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /data
      name: data
    - mountPath: /scratch
      name: scratch
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-zm8bp
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  hostname: store-0
  nodeName: node
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  subdomain: store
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
      claimName: data-store-0
  - emptyDir: {}
    name: scratch
  - name: kube-api-access-zm8bp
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
  - containerID: containerd://d2b2b73282533ff64d71a0bc33547cf3972750e1c087af6e821456b5673cd6f5
    image: example.test/app:v1
    imageID: sha256:ec074cd026f065b44d6a8a5701975917dacf9f9dc6c4f5c06eaef3db10bb58c0
    lastState: {}
    name: store
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: "2026-12-25T19:54:46Z"
    volumeMounts:
    - mountPath: /data
      name: data
    - mountPath: /scratch
      name: scratch
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-zm8bp
      readOnly: true
      recursiveReadOnly: Disabled
  hostIP: 10.88.0.1
  hostIPs:
  - ip: 10.88.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.88.0.3
  podIPs:
  - ip: 10.88.0.3
  qosClass: BestEffort
  startTime: "2026-12-25T19:54:43Z"
