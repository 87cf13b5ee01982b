{{- with .Values.ingress }}
{{- if .enabled }}
{{- $public := include "evalstore.publicPaths" $ | fromYaml }}
{{- $paths := dict "Exact" $public.pages "Prefix" $public.prefixes "ImplementationSpecific" $public.documents }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "evalstore.metadata" (list $ "api") | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- if .tls.enabled }}
  tls:
    - hosts: [{{ .host | quote }}]
      secretName: {{ .tls.secretName | quote }}
  {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          {{- range $type, $ofType := $paths }}
          {{- range $ofType }}
          - path: {{ . }}
            pathType: {{ $type }}
            backend:
              service: {name: {{ include "evalstore.name" $ }}-api, port: {name: http}}
          {{- end }}
          {{- end }}
{{- end }}
{{- end }}
