# docs/topics/kubernetes.md explains these. values.schema.json refuses any other.

image:
  # Required. Build it from deploy/Dockerfile and push it to a registry of your own.
  repository: ""
  # The chart's appVersion by default. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Secrets that exist in the release's namespace. The chart creates none.
secrets:
  database: {name: evalstore-database, key: url}
  adminToken: {name: evalstore-admin, key: token}
  amqp: {name: evalstore-amqp, key: url}
  # With no name, there is no mesh.
  meshAmqp: {name: "", key: url}
  # For `autoscaling.queuePercent`, as http://USER:PASSWORD@HOST:15672/VHOST. It goes to KEDA, and to no pod.
  amqpManagement: {name: "", key: url}
  # With no name, credentials come from the artifact store's service account.
  s3: {name: evalstore-s3, accessKeyIdKey: accessKeyId, secretAccessKeyKey: secretAccessKey}
  # Its key OPENAI becomes the worker's EVAL_AGENT_KEY_OPENAI.
  agentKeys: {name: ""}

s3:
  # Required.
  bucket: ""
  # A second bucket, which agents may read and write.
  meshBucket: ""
  # AWS by default. Presigned URLs name it, so the API, the worker and mesh services must reach it by this name.
  endpointUrl: ""
  region: us-east-1

meshNamespace: default

# Solace Agent Mesh's web gateway, whose agents then need no registration. Its token is the key SAM of `agentKeys`.
samGatewayUrl: ""

# The image's user. Where the cluster assigns ids itself, set each to null.
podSecurityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}

# "::" in an IPv6 cluster.
listenAddress: 0.0.0.0

# Further variables for every process, each as `NAME: value` or `NAME: {secret: SECRET, key: KEY}`.
# A process's own `settings` win over these.
settings: {}

api:
  replicas: 2
  port: 3000
  # To sign in with an OIDC provider, give these:
  #   EVAL_OIDC_ISSUER: https://login.example.com
  #   EVAL_OIDC_AUDIENCE: evalstore
  #   EVAL_OIDC_CLIENT_ID: evalstore-web
  #   EVAL_OIDC_CLIENT_SECRET: {secret: evalstore-oidc, key: clientSecret}
  #   EVAL_OIDC_REDIRECT_URL: https://evals.example.com/sign-in/callback
  settings: {}
  resources:
    requests: {cpu: 500m, memory: 512Mi, ephemeral-storage: 10Gi}
    # Room for two imports that each take EVAL_IMPORT_MEMORY_BYTES, beside two checks of a million examples.
    limits: {memory: 5Gi}
  # For uploads (EVAL_MAX_SPOOLED_BYTES), what they unpack to, exports and search indexes. A pod that writes more is evicted.
  tmpSize: 10Gi
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 4, cpuPercent: 70, metrics: []}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  # How long what is in hand may take after SIGTERM. The pod's grace period follows from it.
  drainSeconds: 20
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  volumes: []
  volumeMounts: []

artifacts:
  replicas: 2
  port: 3001
  settings: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 256Mi}
  tmpSize: 64Mi
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 4, cpuPercent: 70, metrics: []}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  drainSeconds: 20
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  volumes: []
  volumeMounts: []

worker:
  replicas: 2
  port: 3002
  settings: {}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    # Room for 128 trials that each send a file of EVAL_EXAMPLE_ARTIFACT_MAX_BYTES. Without files, 512 trials take 80 MiB.
    limits: {memory: 6Gi}
  tmpSize: 64Mi
  # With a queuePercent, KEDA scales workers in place of CPU, to keep them that full of trials or batches.
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 8, cpuPercent: 70, metrics: [], queuePercent: 0}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  drainSeconds: 20
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  volumes: []
  volumeMounts: []

# Two Deployments in place of the worker's one. Each has the values of `worker`, with its own laid over them.
splitWorker:
  enabled: false
  generation: {}
  trials: {}

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # Switch it off only where TLS ends in front of the Ingress.
  tls: {enabled: true, secretName: ""}
  # For clusters that still run ingress-nginx. docs/topics/kubernetes.md says what to set in Traefik or another controller.
  annotations:
    # The API has a limit for each kind of request, and refuses by name as the bytes arrive.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    # A large import answers only when it has been written.
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
    # Query strings hold search text and sign-in links.
    nginx.ingress.kubernetes.io/enable-access-log: "false"

# A route for Gateway API, in place of the Ingress. TLS is the Gateway's job.
httpRoute:
  enabled: false
  host: ""
  # Such as [{name: public, namespace: gateways, sectionName: https}].
  parentRefs: []
  annotations: {}

networkPolicy:
  enabled: true
  # The peers that may call the API. With none listed, anyone may.
  apiFrom: []
  # The peers that may scrape every process. Nothing else reaches the artifact store or the worker.
  metricsFrom: []
  # Egress rules, beside DNS. With none listed, a process reaches anything but the cloud's metadata addresses.
  egress:
    api: []
    artifacts: []
    worker: []
