apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podsets.example.podupdate.io
spec:
  group: example.podupdate.io
  scope: Namespaced
  names: {kind: PodSet, plural: podsets, singular: podset}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      additionalPrinterColumns:
        - {name: Replicas, type: integer, jsonPath: .spec.replicas}
        - {name: Updated, type: integer, jsonPath: .status.updatedReplicas}
        - {name: Available, type: integer, jsonPath: .status.availableReplicas}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Updated")].reason'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # The name becomes a label's value.
                name: {type: string, maxLength: 63}
            spec:
              type: object
              required: [template]
              properties:
                replicas: {type: integer, format: int32, minimum: 0, maximum: 10000, default: 1}
                template:
                  description: A pod template. Fields that the controller does not know reach the pods too.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                claimTemplates:
                  description: Each gives every pod a volume of its name, on the claim <template>-<pod>.
                  type: array
                  items:
                    type: object
                    required: [metadata, spec]
                    properties:
                      metadata:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          labels: {type: object, additionalProperties: {type: string}}
                          annotations: {type: object, additionalProperties: {type: string}}
                      spec:
                        type: object
                        required: [accessModes, resources]
                        properties:
                          accessModes: {type: array, items: {type: string}}
                          storageClassName: {type: string}
                          volumeAttributesClassName: {type: string}
                          volumeMode: {type: string}
                          resources:
                            type: object
                            required: [requests]
                            properties:
                              requests:
                                type: object
                                required: [storage]
                                properties:
                                  # One size that cannot be decoded would stop the controller's watch.
                                  storage: {type: string, maxLength: 24, pattern: '^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$'}
                maxUnavailable:
                  description: A number, or a percentage of the replicas rounded up.
                  x-kubernetes-int-or-string: true
                  minimum: 1
                  maximum: 10000
                  pattern: '^([1-9][0-9]?|100)%$'
                  default: 1
                updatePolicy:
                  type: string
                  enum: [InPlaceIfPossible, InPlaceOnly, AlwaysRecreate]
                  default: InPlaceIfPossible
                gracePeriodSeconds:
                  description: The wait between a pod turning unready and its restart in place.
                  type: integer
                  format: int32
                  minimum: 0
                  maximum: 86400
                prePull:
                  description: Keep each pod serving until its node has the new images.
                  type: boolean
                staleEnv:
                  description: What to do when an env var reads a label, annotation or resource that changes.
                  type: string
                  enum: [recreate, restart, ignore]
                  default: recreate
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                replicas: {type: integer, format: int32}
                availableReplicas: {type: integer, format: int32}
                updatedReplicas: {type: integer, format: int32}
                lastRecreation:
                  type: object
                  properties:
                    pod: {type: string}
                    reason: {type: string}
                    message: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
