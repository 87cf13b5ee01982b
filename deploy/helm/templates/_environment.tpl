{{/* A container's `env`. A secret goes only to the process that owns its resource. Takes (list $ VALUES). */}}
{{- define "evalstore.env" -}}
{{- $all := (first .).Values -}}
{{- $own := last . -}}
{{- $secrets := $all.secrets -}}
{{- $env := dict "EVAL_HOST" $all.listenAddress "EVAL_PORT" $own.port "EVAL_DRAIN_TIMEOUT" $own.drainSeconds -}}
{{- $_ := set $env "EVAL_AMQP_URL" (dict "secret" $secrets.amqp.name "key" $secrets.amqp.key) -}}

{{- if eq $own.process "api" -}}
  {{- $_ := set $env "EVAL_DATABASE_URL" (dict "secret" $secrets.database.name "key" $secrets.database.key) -}}
  {{- $_ := set $env "EVAL_ADMIN_TOKEN" (dict "secret" $secrets.adminToken.name "key" $secrets.adminToken.key) -}}
{{- end -}}

{{- if eq $own.process "artifacts" -}}
  {{- $_ := set $env "EVAL_DATA_BUCKET_NAME" $all.s3.bucket -}}
  {{- $_ := set $env "AWS_DEFAULT_REGION" $all.s3.region -}}
  {{- with $all.s3.endpointUrl -}}
    {{- $_ := set $env "EVAL_S3_ENDPOINT_URL" . -}}
  {{- end -}}
  {{- with $secrets.s3.name -}}
    {{- $_ := set $env "AWS_ACCESS_KEY_ID" (dict "secret" . "key" $secrets.s3.accessKeyIdKey) -}}
    {{- $_ := set $env "AWS_SECRET_ACCESS_KEY" (dict "secret" . "key" $secrets.s3.secretAccessKeyKey) -}}
    {{- $_ := set $env "AWS_EC2_METADATA_DISABLED" true -}}
  {{- end -}}
{{- end -}}

{{- if ne $own.process "artifacts" -}}
  {{- $_ := set $env "EVAL_MESH_NAMESPACE" $all.meshNamespace -}}
  {{- with $all.samGatewayUrl -}}
    {{- $_ := set $env "EVAL_SAM_GATEWAY_URL" . -}}
  {{- end -}}
  {{- with $secrets.meshAmqp.name -}}
    {{- $_ := set $env "EVAL_MESH_AMQP_URL" (dict "secret" . "key" $secrets.meshAmqp.key) -}}
  {{- end -}}
{{- end -}}

{{- if and $all.s3.meshBucket (ne $own.process "worker") -}}
  {{- if eq $all.s3.meshBucket $all.s3.bucket -}}
    {{- fail "s3.meshBucket must not be s3.bucket, where agents could read expected files." -}}
  {{- end -}}
  {{- $_ := set $env "EVAL_MESH_BUCKET_NAME" $all.s3.meshBucket -}}
{{- end -}}

{{- range $settings := list $all.settings $own.settings -}}
  {{- range $name, $value := $settings -}}
    {{- include "evalstore.checkSetting" (list $name $own.process) -}}
    {{- $_ := set $env $name $value -}}
  {{- end -}}
{{- end -}}

{{- range $name, $value := $env }}
- name: {{ $name | quote }}
  {{- if kindIs "map" $value }}
  valueFrom:
    secretKeyRef: {name: {{ $value.secret | quote }}, key: {{ $value.key | quote }}}
  {{- else }}
  {{- /* Helm would print 5000000000 as 5e+09, and Kubernetes would expand $(NAME) and turn $$ into $. */}}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" | toJson }}
  {{- end }}
{{- end }}
{{- end }}
