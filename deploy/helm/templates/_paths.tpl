{{/* Every path but /metrics and the probes, which need no token. No kind of route has a way to say "all but". */}}
{{- define "evalstore.publicPaths" -}}
pages: [/]
documents: [/asyncapi.json, /openapi.json]
prefixes:
  [/agents, /api, /audit, /dashboard, /datasets, /generations, /projects, /runs, /sign-in, /sign-out, /static, /tokens]
{{- end }}
