- metadata: {name: best-effort}
  spec:
    containers: [{name: app, image: "example.test/app:v1"}]
- metadata: {name: guaranteed}
  spec:
    activeDeadlineSeconds: 3600
    initContainers:
      - {name: proxy, image: "example.test/app:v1", restartPolicy: Always, resources: {limits: {cpu: 100m, memory: 32Mi}}}
    containers:
      - {name: app, image: "example.test/app:v1", resources: {limits: {cpu: 100m, memory: 32Mi}}}
- metadata: {name: burstable}
  spec:
    securityContext: {fsGroup: 999}
    tolerations:
      - {key: dedicated, operator: Equal, value: alpha, effect: NoSchedule}
      - {key: disk, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
    readinessGates: [{conditionType: example.test/ready}]
    initContainers:
      - name: prepare
        image: "example.test/app:v1"
        command: [sh, -c, exit 0]
        resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: 100m, memory: 32Mi}}
      - name: proxy
        image: "example.test/app:v1"
        restartPolicy: Always
        readinessProbe: {grpc: {port: 9000}}
        resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: 200m, memory: 64Mi}}
    containers:
      - name: app
        image: "example.test/app:v1"
        ports: [{name: http, containerPort: 8080}]
        env:
          - {name: MODE, value: alpha}
          - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        livenessProbe: {httpGet: {port: http}}
        lifecycle: {preStop: {httpGet: {port: 8080}}}
        securityContext: {capabilities: {drop: [ALL]}}
        volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
        resources: {requests: {cpu: 50m, memory: 32Mi}, limits: {cpu: 200m, memory: 64Mi}}
      - name: metrics
        image: nginx
        resources: {requests: {memory: 16Mi}}
    volumes:
      - {name: data}
      - {name: config, configMap: {name: config, optional: true}}
      - {name: secret, secret: {secretName: secret, optional: true}}
      - {name: host, hostPath: {path: /tmp}}
      - {name: labels, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
      - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
- metadata: {name: restarts-to-resize}
  spec:
    hostNetwork: true
    automountServiceAccountToken: false
    containers:
      - name: app
        image: "example.test/app:v1"
        ports: [{containerPort: 8080}]
        resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}, {resourceName: cpu, restartPolicy: NotRequired}]
        resources:
          requests: {memory: 16Mi, ephemeral-storage: 8Mi}
          limits: {memory: 64Mi, example.test/widget: "1"}
- metadata: {name: gated}
  spec:
    schedulingGates: [{name: alpha}, {name: beta}]
    nodeSelector: {zone: alpha}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: In, values: [alpha]}]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 10, preference: {matchExpressions: [{key: zone, operator: Exists}]}}
    containers:
      - {name: app, image: "example.test/app:v1", resources: {requests: {cpu: 100m}}}
- metadata: {name: gated-job}
  spec:
    restartPolicy: Never
    schedulingGates: [{name: alpha}]
    tolerations: [{operator: Exists}]
    initContainers: [{name: prepare, image: "example.test/app:v1"}]
    containers:
      - {name: app, image: "example.test/app:v1", resources: {requests: {cpu: 10m, memory: 16Mi}}}
