{{/* The prefix of every name. The longest suffix, and a pod's own, must fit in 63 characters after it. */}}
{{- define "housekey.name" -}}
{{- ternary .Release.Name (printf "%s-housekey" .Release.Name) (contains "housekey" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "housekey.sandboxNamespace" -}}
{{- $name := .Values.sandbox.namespace | default (printf "%s-sandboxes" (.Release.Namespace | trunc 53)) -}}
{{- if eq $name .Release.Namespace }}{{ fail "sandbox.namespace must not be the release's own namespace" }}{{ end -}}
{{- $name -}}
{{- end -}}

{{- define "housekey.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{/* Those that follow take (list $ COMPONENT). */}}

{{- define "housekey.host" -}}
{{- $ := first . -}}
{{ include "housekey.name" $ }}-{{ last . }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}
{{- end -}}

{{- define "housekey.selector" -}}
app.kubernetes.io/name: housekey
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "housekey.metadata" -}}
{{- $ := first . -}}
name: {{ include "housekey.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "housekey.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
{{- end -}}

{{- define "housekey.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- include "housekey.placement" (list . .Values) }}
{{- end -}}

{{/* (list $ VALUES), where VALUES has nodeSelector and tolerations. */}}
{{- define "housekey.placement" -}}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- with (last .).nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with (last .).tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end -}}

{{/* (list $ IMAGE), where an empty IMAGE means the release's. */}}
{{- define "housekey.container" -}}
image: {{ last . | default (include "housekey.image" (first .)) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "housekey.smallResources" -}}
resources: {requests: {cpu: 10m, memory: 128Mi}, limits: {cpu: "2", memory: 512Mi}}
{{- end -}}

{{- define "housekey.databaseVariables" -}}
{{- $ := first . }}{{ $service := last . -}}
{{- if $.Values.postgresql.existingSecret -}}
- name: HOUSEKEY_DATABASE__URLS__{{ upper $service }}
  valueFrom: {secretKeyRef: {name: {{ $.Values.postgresql.existingSecret | quote }}, key: {{ $service }}}}
{{- else -}}
{{ include "housekey.passwordVariable" . }}
- name: HOUSEKEY_DATABASE__URLS__{{ upper $service }}
  value: postgresql://housekey_{{ $service }}:$({{ upper $service }}_PASSWORD)@{{ include "housekey.host" (list $ "postgresql") }}/housekey?sslmode=verify-full&sslrootcert=/tls/ca.crt
{{- end -}}
{{- end -}}

{{- define "housekey.passwordVariable" -}}
- name: {{ upper (last .) }}_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "housekey.name" (first .) }}-{{ last . }}-password, key: password}}
{{- end -}}

{{- define "housekey.busVariables" -}}
{{- if .Values.nats.existingSecret -}}
- name: HOUSEKEY_BUS__URL
  valueFrom: {secretKeyRef: {name: {{ .Values.nats.existingSecret | quote }}, key: url}}
{{- else -}}
{{ include "housekey.passwordVariable" (list . "nats") }}
- name: HOUSEKEY_BUS__URL
  value: tls://housekey:$(NATS_PASSWORD)@{{ include "housekey.host" (list . "nats") }}:4222
{{- end -}}
{{- end -}}

{{- define "housekey.s3Variables" -}}
{{- with .Values.s3.existingSecret }}
- name: HOUSEKEY_FILES__S3_KEY_ID
  valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: keyId}}
- name: HOUSEKEY_FILES__S3_SECRET
  valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: secret}}
{{- end }}
{{- end -}}

{{/* The bundled servers that this release has, as a JSON list. */}}
{{- define "housekey.servers" -}}
{{- compact (list (ternary "postgresql" "" (empty .Values.postgresql.existingSecret)) (ternary "nats" "" (empty .Values.nats.existingSecret))) | toJson -}}
{{- end -}}

{{/* Each certificate's Secret and its names, as JSON. A service is known to the others by the first. */}}
{{- define "housekey.certificates" -}}
{{- $name := include "housekey.name" . }}{{ $all := dict -}}
{{- range concat (keys .Values.services) (include "housekey.servers" . | fromJsonArray) -}}
{{- $hosts := list (include "housekey.host" (list $ .)) -}}
{{- if eq . "gateway" -}}
{{- $short := printf "%s-gateway.%s" $name $.Release.Namespace -}}
{{- $hosts = concat $hosts (list (printf "%s.svc" $short) $short (printf "%s-gateway" $name) "localhost" "127.0.0.1") $.Values.grpc.names -}}
{{- end -}}
{{- $_ := set $all (printf "%s-%s-tls" $name .) $hosts -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}

{{/* housekey.toml: the defaults, then the operator's settings, then what the chart depends on. */}}
{{- define "housekey.settings" -}}
{{- $defaults := dict "telemetry" (dict "log_format" "json") "sandbox" (dict "concurrent_runs" 50) -}}
{{- with .Values.web.ingress.host }}{{ $_ := set $defaults "web" (dict "public_url" (printf "https://%s" .)) }}{{ end -}}
{{- toToml (mustMergeOverwrite $defaults (deepCopy .Values.settings) (include "housekey.fixedSettings" . | fromYaml)) -}}
{{- end -}}

{{- define "housekey.fixedSettings" -}}
{{- $public := ternary "/tls" "/public-tls" (empty .Values.grpc.existingSecret) -}}
audit: {key_file: /keys/key}
vault: {key_file: /keys/key}
sandbox: {backend: auto}
grpc:
  listen: "[::]:7443"
  certificate_file: {{ $public }}/tls.crt
  key_file: {{ $public }}/tls.key
  owner_token_file: /keys/token
web: {address: 0.0.0.0, port: 8080}
telemetry: {listen: "[::]:9090"}
{{- if not .Values.nats.existingSecret }}
bus: {ca_file: /tls/ca.crt}
{{- end }}
{{- with .Values.sharedModel }}
{{- if or .baseUrl .name .existingSecret }}
shared_model:
  api: {{ .api | quote }}
  base_url: {{ required "sharedModel needs baseUrl" .baseUrl | quote }}
  name: {{ required "sharedModel needs name" .name | quote }}
  context_tokens: {{ int .contextTokens | quote }}
{{- end }}
{{- end }}
{{- if .Values.s3.bucket }}
files:
  s3_bucket: {{ .Values.s3.bucket | quote }}
  s3_region: {{ .Values.s3.region | quote }}
  {{- with .Values.s3.url }}
  s3_url: {{ . | quote }}
  {{- end }}
{{- end }}
cluster:
  host: {{ include "housekey.host" (list . "{service}") | quote }}
  tls_folder: /tls
  sandbox_templates: /sandbox
  keep_workspaces: {{ .Values.sandbox.workspace.keep | quote }}
  drain_seconds: {{ .Values.drainSeconds }}
{{- end -}}

{{/* The home is ConfigMaps, mounted whole so that the kubelet keeps them current. */}}
{{- define "housekey.homeVolumes" -}}
{{- range $part, $existing := .Values.existingConfigMaps }}
- name: {{ $part }}
  projected:
    sources:
      - configMap: {name: {{ include "housekey.name" $ }}-{{ $part }}}
      {{- with $existing }}
      - configMap: {name: {{ . | quote }}}
      {{- end }}
{{- end }}
- {name: state, emptyDir: {}}
- {name: logs, emptyDir: {}}
- {name: tmp, emptyDir: {}}
{{- end -}}

{{- define "housekey.homeMounts" -}}
- {name: files, mountPath: /etc/housekey}
{{- range list "policies" "connectors" "personas" "state" "logs" }}
- {name: {{ . }}, mountPath: /etc/housekey/{{ . }}}
{{- end }}
- {name: tmp, mountPath: /tmp}
{{- end -}}

{{- define "housekey.homeVariables" -}}
- {name: HOUSEKEY_HOME, value: /etc/housekey}
- {name: HOME, value: /tmp}
- {name: TZ, value: {{ .Values.timeZone | quote }}}
{{- end -}}
