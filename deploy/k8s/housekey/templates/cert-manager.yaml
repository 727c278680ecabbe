{{- if .Values.certManager.enabled }}
{{- $name := include "housekey.name" . }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "housekey.metadata" (list . "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "housekey.metadata" (list . "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: Housekey cluster CA
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "housekey.metadata" (list . "ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
{{- range $secret, $hosts := include "housekey.certificates" . | fromJson }}
{{- $addresses := list }}{{ $names := list }}
{{- range $hosts }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "housekey.metadata" (list $ (trimPrefix (print $name "-") $secret)) | nindent 2 }}
spec:
  secretName: {{ $secret }}
  commonName: Housekey
  dnsNames: {{ toJson $names }}
  {{- with $addresses }}
  ipAddresses: {{ toJson . }}
  {{- end }}
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef: {{ $.Values.certManager.issuerRef | default (dict "name" (print $name "-ca")) | toJson }}
{{- end }}
{{- end }}
