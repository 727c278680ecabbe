{{/* A user for each service, which may publish only its own facts, and one for the toolbox, which may only empty the bus. */}}
{{- define "housekey.natsConfig" -}}
{{- $more := dict "gateway" (list "$JS.API.STREAM.INFO.HOUSEKEY" "$JS.API.STREAM.MSG.DELETE.HOUSEKEY") -}}
{{- $_ := set $more "sentinel" (list "$KV.housekey-audit.>" "$JS.API.STREAM.*.KV_housekey-audit" "$JS.API.STREAM.MSG.GET.KV_housekey-audit" "$JS.API.DIRECT.GET.KV_housekey-audit.>") -}}
port: 4222
http_port: 8222
jetstream { store_dir: /data }
tls { cert_file: /tls/tls.crt, key_file: /tls/tls.key, timeout: 10 }
authorization {
  timeout: 10
  users: [
    {{- range $service, $facts := .Files.Get "files/facts.yaml" | fromYaml }}
    {{- $allowed := list "$JS.API.STREAM.CREATE.HOUSEKEY" "$JS.API.CONSUMER.INFO.HOUSEKEY.*" "$JS.API.CONSUMER.CREATE.HOUSEKEY" }}
    {{- $allowed = concat $allowed (list "$JS.API.CONSUMER.CREATE.HOUSEKEY.>" "$JS.API.CONSUMER.DURABLE.CREATE.HOUSEKEY.*" "$JS.ACK.HOUSEKEY.>" "$JS.FC.HOUSEKEY.>") }}
    {{- range $facts }}{{ $allowed = append $allowed (print "housekey.v1." .) }}{{ end }}
    {
      user: {{ $service }}, password: $NATS_{{ upper $service }}_PASSWORD
      permissions: {publish: {{ concat $allowed (get $more $service | default list) | toRawJson }}}
    }
    {{- end }}
    {
      user: toolbox, password: $NATS_TOOLBOX_PASSWORD
      permissions: {publish: ["$JS.API.STREAM.DELETE.*"]}
    }
  ]
}
{{- end -}}

{{- define "housekey.natsUsers" -}}
{{- append (keys .Values.services | sortAlpha) "toolbox" | toJson -}}
{{- end -}}

{{/* (list $ USER) */}}
{{- define "housekey.busVariables" -}}
{{- $ := first . }}{{ $user := last . -}}
{{- with $.Values.nats.existingSecret -}}
- name: HOUSEKEY_BUS__URL
  valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: {{ ternary $user "url" $.Values.nats.urlForEach }}}}
{{- else -}}
{{ include "housekey.passwordVariable" (list $ (print "nats-" $user)) }}
- name: HOUSEKEY_BUS__URL
  value: tls://{{ $user }}:$(NATS_{{ upper $user }}_PASSWORD)@{{ include "housekey.host" (list $ "nats") }}:4222
{{- end -}}
{{- end -}}
