{{- /* The bundled PostgreSQL and NATS: one pod each, on a volume that outlasts the release. */}}
{{- $name := include "housekey.name" . }}
{{- range $server := include "housekey.servers" . | fromJsonArray }}
{{- $it := list $ $server }}{{ $values := get $.Values $server }}{{ $isNats := eq $server "nats" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "housekey.metadata" $it | nindent 2 }}
data:
  {{- if $isNats }}
  {{- ($.Files.Glob "files/nats.sh").AsConfig | nindent 2 }}
  nats.conf: |
    {{- include "housekey.natsConfig" $ | nindent 4 }}
  {{- else }}
  {{- ($.Files.Glob "files/{postgresql.sh,roles.sql}").AsConfig | nindent 2 }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "housekey.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "housekey.selector" $it | nindent 4 }}
  ports:
    - {name: {{ $server }}, port: {{ ternary 4222 5432 $isNats }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "housekey.metadata" $it | nindent 2 }}
spec:
  serviceName: {{ $name }}-{{ $server }}
  selector:
    matchLabels:
      {{- include "housekey.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "housekey.podLabels" $it | nindent 8 }}
      {{- $own := ternary (dict "housekey/config" (include "housekey.natsConfig" $ | sha256sum)) dict $isNats }}
      annotations: {{ merge $own $.Values.podAnnotations | toJson }}
    spec:
      {{- include "housekey.pod" $it | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: {{ $server }}
          {{- include "housekey.container" (list $ $values.image) | nindent 10 }}
          command: [sh, /config/{{ $server }}.sh]
          env:
            {{- if $isNats }}
            {{- range include "housekey.natsUsers" $ | fromJsonArray }}
            {{- include "housekey.passwordVariable" (list $ (print "nats-" .)) | nindent 12 }}
            {{- end }}
            {{- else }}
            - {name: MAX_CONNECTIONS, value: {{ int $values.maxConnections | quote }}}
            {{- range keys $.Values.services | sortAlpha }}
            {{- include "housekey.passwordVariable" (list $ .) | nindent 12 }}
            {{- end }}
            {{- end }}
          resources: {{ toJson $values.resources }}
          {{- range $probe, $timing := dict "startupProbe" (list 1 3600) "readinessProbe" (list 10 3) "livenessProbe" (list 30 6) }}
          {{ $probe }}:
            {{- if $isNats }}
            httpGet: {path: /healthz, port: 8222}
            {{- else }}
            tcpSocket: {port: 5432}
            {{- end }}
            timeoutSeconds: 5
            periodSeconds: {{ first $timing }}
            failureThreshold: {{ last $timing }}
          {{- end }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config}
            - {name: tls, mountPath: /tls}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: {{ $name }}-{{ $server }}}}
        - {name: tls, secret: {secretName: {{ $name }}-{{ $server }}-tls, defaultMode: 288}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $values.size | quote }}}}
        {{- with $values.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
{{- end }}
