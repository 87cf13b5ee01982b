{{- /* One each, so that a cloud role given to the artifact store reaches no other process. */}}
{{- range $component, $own := include "evalstore.components" . | fromJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "evalstore.metadata" (list $ $component) | nindent 2 }}
  {{- with $own.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
