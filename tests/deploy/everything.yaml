# The chart with everything switched on that needs no custom resources.
image:
  repository: registry.example.com/evalstore
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullSecrets: [registry]

secrets:
  meshAmqp: {name: evalstore-mesh}
  agentKeys: {name: evalstore-agent-keys}

s3:
  bucket: evalstore-data
  meshBucket: evalstore-mesh
  endpointUrl: https://s3.example.com

settings:
  EVAL_LOG_LEVEL: WARNING

api:
  settings:
    EVAL_LOG_LEVEL: INFO
    EVAL_DATASET_ARTIFACT_MAX_TOTAL_BYTES: 7000000000
  autoscaling: {enabled: true}
  podAnnotations: {example.com/owner: evaluation}
  podLabels: {team: evaluation}
  nodeSelector: {kubernetes.io/arch: amd64}
  tolerations: [{key: dedicated, operator: Exists}]
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: disk, operator: In, values: [ssd]}]}}
  priorityClassName: important
  volumes: [{name: authority, configMap: {name: authority}}]
  volumeMounts: [{name: authority, mountPath: /etc/authority, readOnly: true}]

artifacts:
  autoscaling: {enabled: true}
  disruptionBudget: {maxUnavailable: 50%}
  serviceAccountAnnotations: {example.com/role: storage}

worker:
  autoscaling: {enabled: true}
  settings:
    OTEL_EXPORTER_OTLP_HEADERS: {secret: telemetry, key: headers}

splitWorker:
  enabled: true
  generation:
    replicas: 1
    autoscaling: {enabled: false}
  trials:
    settings: {EVAL_WORKER_TRIAL_CONCURRENCY: 64}
    autoscaling:
      maxReplicas: 20
      metrics:
        - type: External
          external: {metric: {name: waiting-trials}, target: {type: AverageValue, averageValue: "100"}}

service:
  annotations: {example.com/owner: evaluation}

ingress:
  enabled: true
  className: traefik
  host: evalstore.example.com
  tls: {secretName: evalstore-tls}

networkPolicy:
  apiFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  egress:
    api:
      - to: [{ipBlock: {cidr: 192.0.2.0/24}}]
        ports: [{port: 5432}, {port: 5671}, {port: 443}]
