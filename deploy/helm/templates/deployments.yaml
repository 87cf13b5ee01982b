{{- $migration := index .Chart.Annotations "evalstore/migration" }}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace (printf "%s-api" (include "evalstore.name" .)) }}
{{- if ne (dig "metadata" "annotations" "evalstore/migration" "" .) $migration }}
  {{- $command := printf "kubectl -n %s delete deployment --cascade=foreground -l app.kubernetes.io/name=evalstore,app.kubernetes.io/instance=%s" $.Release.Namespace $.Release.Name }}
  {{- fail (printf "This upgrade migrates the database, and the running pods cannot serve from it afterwards. Stop them with `%s`, and upgrade again." $command) }}
{{- end }}
{{- end }}
{{- range $component, $own := include "evalstore.components" . | fromJson }}
{{- $this := list $ $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "evalstore.metadata" $this | nindent 2 }}
  annotations: {evalstore/migration: {{ $migration | quote }}}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "evalstore.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "evalstore.selector" $this | fromYaml) $own.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $scraping := dict "prometheus.io/scrape" "true" "prometheus.io/port" (toJson $own.port) }}
        {{- mergeOverwrite $scraping $own.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "evalstore.name" $ }}-{{ $component }}
      automountServiceAccountToken: false
      # A Service named "eval" would otherwise set EVAL_PORT to tcp://...
      enableServiceLinks: false
      # With time for the preStop pause, and to hand back what is unfinished.
      terminationGracePeriodSeconds: {{ add $own.drainSeconds 20 }}
      securityContext:
        {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "evalstore.selector" $this | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ $own.process }}
          image: {{ include "evalstore.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [evalstore, serve, {{ $own.process }}{{ with $own.only }}, --only, {{ . }}{{ end }}]
          env:
            {{- include "evalstore.env" (list $ $own) | trim | nindent 12 }}
          {{- if and (eq $own.process "worker") $.Values.secrets.agentKeys.name }}
          envFrom:
            - prefix: EVAL_AGENT_KEY_
              secretRef: {name: {{ $.Values.secrets.agentKeys.name | quote }}}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ $own.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          {{- if eq $own.process "api" }}
          # Requests keep coming for a moment after a pod is told to stop.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          # Bad settings are then named in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            {{- prepend $own.volumeMounts (dict "name" "tmp" "mountPath" "/tmp") | toYaml | nindent 12 }}
      volumes:
        {{- prepend $own.volumes (dict "name" "tmp" "emptyDir" (dict "sizeLimit" $own.tmpSize)) | toYaml | nindent 8 }}
{{- end }}
