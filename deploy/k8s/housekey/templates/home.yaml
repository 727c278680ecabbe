{{- range $part := keys .Values.existingConfigMaps | sortAlpha }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "housekey.metadata" (list $ $part) | nindent 2 }}
data:
  {{- include "housekey.homeData" (list $ $part) | nindent 2 }}
{{- end }}
{{- with .Values.skills }}
---
# A key cannot hold a slash, so each file is under its path's hash, and the agent service's volume maps it back.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "housekey.metadata" (list $ "skills") | nindent 2 }}
data:
  {{- range $skill, $files := . }}
  {{- range $path, $text := $files }}
  {{ print $skill "/" $path | sha256sum | quote }}: {{ toJson $text }}
  {{- end }}
  {{- end }}
{{- end }}
