{{- with .Values.httpRoute }}
{{- if .enabled }}
{{- $public := include "evalstore.publicPaths" $ | fromYaml }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "evalstore.metadata" (list $ "api") | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs: {{ toJson .parentRefs }}
  hostnames: [{{ .host | quote }}]
  rules:
    - matches:
        {{- range $type, $ofType := dict "Exact" (concat $public.pages $public.documents) "PathPrefix" $public.prefixes }}
        {{- range $ofType }}
        - path: {type: {{ $type }}, value: {{ . }}}
        {{- end }}
        {{- end }}
      # A large import answers only when it has been written. The API gives up on it after an hour.
      timeouts: {request: 1h}
      backendRefs:
        - {name: {{ include "evalstore.name" $ }}-api, port: {{ $.Values.service.port }}}
{{- end }}
{{- end }}
