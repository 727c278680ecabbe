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
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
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
  {{- merge (include "housekey.selector" . | fromYaml) (dict "app.kubernetes.io/version" $.Chart.AppVersion) $.Values.labels | toYaml | nindent 2 }}
{{- end -}}

{{- define "housekey.podLabels" -}}
{{- $ := first . -}}
{{ merge (include "housekey.selector" . | fromYaml) $.Values.podLabels $.Values.labels | toYaml }}
{{- end -}}

{{- define "housekey.podMetadata" -}}
labels:
  {{- include "housekey.podLabels" . | nindent 2 }}
annotations: {{ toJson (first .).Values.podAnnotations }}
{{- end -}}

{{- define "housekey.account" -}}
{{- $ := first . -}}
{{ get $.Values.services (last .) | dig "serviceAccount" "name" "" | default (print (include "housekey.name" $) "-" (last .)) }}
{{- end -}}

{{- define "housekey.pod" -}}
{{- $ := first . -}}
enableServiceLinks: false
securityContext: {{ toJson $.Values.podSecurityContext }}
{{- $place := pick $.Values "affinity" "nodeSelector" "priorityClassName" "tolerations" }}
{{- range $key, $value := get $.Values.services (last .) | default dict }}{{ $_ := set $place $key $value }}{{ end }}
{{- include "housekey.placement" (list $ $place) }}
{{- end -}}

{{/* (list $ VALUES), where VALUES says where a pod runs. */}}
{{- define "housekey.placement" -}}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "affinity" "nodeSelector" "priorityClassName" "tolerations" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* (list $ IMAGE), where an empty IMAGE means the release's. */}}
{{- define "housekey.container" -}}
image: {{ last . | default (include "housekey.image" (first .)) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{ toJson (first .).Values.securityContext }}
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
- name: {{ last . | replace "-" "_" | upper }}_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "housekey.name" (first .) }}-{{ last . }}-password, key: password}}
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
  warm_pods: {{ int .Values.sandbox.warmPods | quote }}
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

{{/* (list $ PART): what that ConfigMap of the home holds. */}}
{{- define "housekey.homeData" -}}
{{- $ := first . }}{{ $part := last . }}{{ $data := dict -}}
{{- if eq $part "files" }}
{{- $_ := set $data "housekey.toml" (include "housekey.settings" $) }}
{{- with $.Values.rules }}{{ $_ := set $data "rules.yaml" (toYaml (dict "rules" .)) }}{{ end }}
{{- with $.Values.mcpServers }}{{ $_ := set $data "mcp.json" (toPrettyJson (dict "mcpServers" .)) }}{{ end }}
{{- end }}
{{- range $file, $content := get $.Values $part }}
{{- if hasKey $data $file }}{{ fail (printf "files holds %s, which the chart writes from settings, rules or mcpServers" $file) }}{{ end }}
{{- $_ := set $data $file (ternary $content (toYaml $content) (kindIs "string" $content)) }}
{{- end }}
{{- toYaml $data -}}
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
