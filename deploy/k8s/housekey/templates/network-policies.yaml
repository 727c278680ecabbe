{{- /* Who may connect to each part, and where it may connect. A service then checks its caller's certificate. */}}
{{- $services := keys .Values.services | sortAlpha }}
{{- $servers := include "housekey.servers" . | fromJsonArray }}
{{- $open := dict "gateway" (list 7443 8080) "agent" (list 7446) }}
{{- $inner := dict "authd" (list 7443 7444) "postgresql" (list 5432) "nats" (list 4222) }}
{{- /* A service calls only its own replicas, and those after it. */}}
{{- $order := list "gateway" "agent" "scheduler" "memory" "authd" "sentinel" }}
{{- define "housekey.portOf" -}}
{{- $url := urlParse . -}}
{{- regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (ternary 80 443 (eq $url.scheme "http")) -}}
{{- end }}
{{- range $part := concat $services $servers }}
{{- $callers := append $order "toolbox" }}{{ $callees := list }}
{{- range $index, $each := $order }}
{{- if eq $each $part }}{{ $callers = slice $order 0 (add1 $index) }}{{ $callees = slice $order $index }}{{ end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "housekey.metadata" (list $ $part) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "housekey.selector" (list $ $part) | nindent 6 }}
  policyTypes: {{ ternary "[Ingress, Egress]" "[Ingress]" $.Values.egress.enabled }}
  ingress:
    - from:
        {{- range $callers }}
        - podSelector:
            matchLabels: {{ include "housekey.selector" (list $ .) | fromYaml | toJson }}
        {{- end }}
      ports:
        {{- range get $inner $part | default (list 7443) }}
        - port: {{ . }}
        {{- end }}
    {{- if has $part $services }}
    {{- if eq $part "agent" }}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ include "housekey.sandboxNamespace" $ | quote }}}
      ports:
        - port: 7445
    # The canary is open to all, so that only a sandbox's own policy can keep it out of reach.
    {{- end }}
    - ports:
        {{- range append (get $open $part | default list) 9090 }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
  {{- if and $.Values.egress.enabled (has $part $services) }}
  egress:
    {{- range concat $callees $servers }}
    - to:
        - podSelector:
            matchLabels: {{ include "housekey.selector" (list $ .) | fromYaml | toJson }}
      ports:
        {{- range get $inner . | default (list 7443) }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- /* A policy cannot name a host, so what the other values point to is open by its port. */}}
    {{- $ports := list }}
    {{- if $.Values.postgresql.existingSecret }}{{ $ports = append $ports 5432 }}{{ end }}
    {{- if $.Values.nats.existingSecret }}{{ $ports = append $ports 4222 }}{{ end }}
    {{- with dig "telemetry" "otlp_url" "" $.Values.settings }}{{ $ports = append $ports (include "housekey.portOf" .) }}{{ end }}
    {{- if and (eq $part "agent") $.Values.s3.bucket }}{{ $ports = append $ports (include "housekey.portOf" $.Values.s3.url) }}{{ end }}
    {{- range $ports }}
    - ports: [{port: {{ . }}}]
    {{- end }}
    {{- range concat $.Values.egress.dns $.Values.egress.all (get $.Values.egress $part) }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
