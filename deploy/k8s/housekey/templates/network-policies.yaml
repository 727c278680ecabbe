{{- /* Who may connect to each part. A service then checks its caller's certificate against the table of callers. */}}
{{- $services := keys .Values.services | sortAlpha }}
{{- $open := dict "gateway" (list 7443 8080) "agent" (list 7446) }}
{{- $inner := dict "authd" (list 7443 7444) "postgresql" (list 5432) "nats" (list 4222) }}
{{- range $part := concat $services (include "housekey.servers" . | fromJsonArray) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "housekey.metadata" (list $ $part) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "housekey.selector" (list $ $part) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: housekey, app.kubernetes.io/instance: {{ $.Release.Name | quote }}}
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
{{- end }}
