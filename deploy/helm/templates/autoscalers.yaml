{{- range $component, $own := include "evalstore.components" . | fromJson }}
{{- with $own.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
  {{- fail (printf "autoscaling.minReplicas of %s is above its maxReplicas." $component) }}
{{- end }}
{{- $name := printf "%s-%s" (include "evalstore.name" $) $component }}
{{- /* A worker that stops hands its work back, to be done again. */}}
{{- $behavior := dict "scaleDown" (dict "policies" (list (dict "type" "Pods" "value" 1 "periodSeconds" 60))) }}
{{- if .queuePercent }}
{{- $secret := $.Values.secrets.amqpManagement }}
{{- if or (ne $own.process "worker") .metrics }}
  {{- fail (printf "autoscaling.queuePercent of %s is only for a worker, and in place of autoscaling.metrics." $component) }}
{{- else if not $secret.name }}
  {{- fail "autoscaling.queuePercent needs secrets.amqpManagement, from which KEDA reads the depth of the queues." }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "evalstore.metadata" (list $ $component) | nindent 2 }}
spec:
  secretTargetRef:
    - {parameter: host, name: {{ $secret.name | quote }}, key: {{ $secret.key | quote }}}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "evalstore.metadata" (list $ $component) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  advanced:
    # KEDA's own prefix would make the name too long for some releases.
    horizontalPodAutoscalerConfig: {name: {{ $name }}, behavior: {{ toJson $behavior }}}
  triggers:
    {{- range $work := $own.only | default "generation trials" | splitList " " }}
    - type: rabbitmq
      authenticationRef: {name: {{ $name }}}
      metadata:
        # Over AMQP, the depth leaves out what workers have in hand, so busy workers would be taken for idle.
        protocol: http
        queueName: evalstore.{{ $work }}
        mode: QueueLength
        value: {{ divf (mul (include "evalstore.concurrency" (list $ $own $work)) $own.autoscaling.queuePercent) 100 | quote }}
    {{- end }}
{{- else }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "evalstore.metadata" (list $ $component) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}
    {{- with .metrics }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  behavior: {{ toJson $behavior }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
