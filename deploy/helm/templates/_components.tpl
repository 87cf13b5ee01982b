{{/* Each Deployment's name, to its values with the `process` that it runs and the work that it `only` takes. */}}
{{- define "evalstore.components" -}}
{{- $components := dict -}}
{{- range $process := list "api" "artifacts" "worker" -}}
  {{- $values := set (deepCopy (get $.Values $process)) "process" $process -}}
  {{- if and (eq $process "worker") $.Values.splitWorker.enabled -}}
    {{- range $only := list "generation" "trials" -}}
      {{- $own := deepCopy (get $.Values.splitWorker $only) -}}
      {{- $_ := set $components (printf "worker-%s" $only) (mergeOverwrite (deepCopy $values) $own (dict "only" $only)) -}}
    {{- end -}}
  {{- else -}}
    {{- $_ := set $components $process $values -}}
  {{- end -}}
{{- end -}}
{{- toJson $components -}}
{{- end }}
