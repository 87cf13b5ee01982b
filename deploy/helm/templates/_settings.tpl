{{/* Refuses a further setting that would undo the chart's own, or spread a secret. Takes (list NAME PROCESS). */}}
{{- define "evalstore.checkSetting" -}}
{{- $name := first . -}}
{{- $valueFor := dict
  "AWS_ACCESS_KEY_ID" "secrets.s3"
  "AWS_DEFAULT_REGION" "s3.region"
  "AWS_SECRET_ACCESS_KEY" "secrets.s3"
  "EVAL_ADMIN_TOKEN" "secrets.adminToken"
  "EVAL_AMQP_URL" "secrets.amqp"
  "EVAL_DATABASE_URL" "secrets.database"
  "EVAL_DATA_BUCKET_NAME" "s3.bucket"
  "EVAL_DRAIN_TIMEOUT" "the process's drainSeconds"
  "EVAL_HOST" "listenAddress"
  "EVAL_MESH_AMQP_URL" "secrets.meshAmqp"
  "EVAL_MESH_BUCKET_NAME" "s3.meshBucket"
  "EVAL_MESH_NAMESPACE" "meshNamespace"
  "EVAL_PORT" "the process's port"
  "EVAL_S3_ENDPOINT_URL" "s3.endpointUrl"
  "EVAL_SAM_GATEWAY_URL" "samGatewayUrl"
  "EVAL_WORKER_ONLY" "splitWorker"
-}}
{{- with ternary "secrets.agentKeys" (get $valueFor $name) (hasPrefix "EVAL_AGENT_KEY_" $name) -}}
  {{- fail (printf "%s cannot be given under `settings`. Use %s." $name .) -}}
{{- end -}}
{{- range $prefix, $owner := dict "AWS_" "artifacts" "PG" "api" "EVAL_OIDC_CLIENT_SECRET" "api" -}}
  {{- if and (hasPrefix $prefix $name) (ne (last $) $owner) -}}
    {{- fail (printf "%s is for one process only. Give it under %s.settings." $name $owner) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* How many messages of a kind of work one worker takes at once. Takes (list $ VALUES WORK). */}}
{{- define "evalstore.concurrency" -}}
{{- $name := get (dict "generation" "EVAL_WORKER_CONCURRENCY" "trials" "EVAL_WORKER_TRIAL_CONCURRENCY") (last .) -}}
{{- $default := get (dict "generation" 16 "trials" 512) (last .) -}}
{{- $value := get (index . 1).settings $name | default (get (first .).Values.settings $name) | default $default -}}
{{- int $value | default "" | required (printf "autoscaling.queuePercent needs %s as a number, and not from a Secret." $name) -}}
{{- end }}
