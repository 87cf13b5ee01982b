{{- range $component, $own := include "evalstore.components" . | fromJson }}
{{- if $own.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "evalstore.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: {{ $own.disruptionBudget.maxUnavailable }}
  # While a server is down no pod is ready, and that must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "evalstore.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
