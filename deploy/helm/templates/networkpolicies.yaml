{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- range $component, $own := include "evalstore.components" . | fromJson }}
{{- $isApi := eq $own.process "api" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "evalstore.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "evalstore.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if or $isApi $policy.metricsFrom }}
  ingress:
    - ports: [{port: {{ $own.port }}}]
      {{- if not $isApi }}
      from: {{ toJson $policy.metricsFrom }}
      {{- else if $policy.apiFrom }}
      from: {{ concat $policy.apiFrom $policy.metricsFrom | toJson }}
      {{- end }}
  {{- end }}
  egress:
    # To any address, since a node's own DNS cache is link-local.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- with get $policy.egress $own.process }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    {{- if and (eq $own.process "artifacts") (not $.Values.secrets.s3.name) }}
    # Its credentials may come from a link-local address.
    - {}
    {{- else }}
    - to:
        # Some network plugins match no pod by its address.
        - namespaceSelector: {}
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
        - ipBlock: {cidr: "::/0", except: ["fe80::/10", "fd00:ec2::/32"]}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
