{{/* Short enough for the longest suffix, "-worker-generation". */}}
{{- define "evalstore.name" -}}
{{- ternary .Release.Name (printf "%s-evalstore" .Release.Name) (contains "evalstore" .Release.Name) | replace "." "-" | trunc 45 | trimSuffix "-" -}}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "evalstore.selector" -}}
app.kubernetes.io/name: evalstore
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "evalstore.metadata" -}}
{{- $root := first . -}}
name: {{ include "evalstore.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "evalstore.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  helm.sh/chart: {{ $root.Chart.Name }}-{{ $root.Chart.Version }}
{{- end }}

{{- define "evalstore.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}
