{{- $top := dict "housekey.toml" (include "housekey.settings" .) }}
{{- with .Values.rules }}{{ $_ := set $top "rules.yaml" (toYaml (dict "rules" .)) }}{{ end }}
{{- with .Values.mcpServers }}{{ $_ := set $top "mcp.json" (toPrettyJson (dict "mcpServers" .)) }}{{ end }}
{{- range $part := keys .Values.existingConfigMaps | sortAlpha }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "housekey.metadata" (list $ $part) | nindent 2 }}
{{- $data := ternary $top dict (eq $part "files") }}
{{- range $file, $content := get $.Values $part }}
{{- if hasKey $data $file }}{{ fail (printf "files holds %s, which the chart writes from settings, rules or mcpServers" $file) }}{{ end }}
{{- $_ := set $data $file (ternary $content (toYaml $content) (kindIs "string" $content)) }}
{{- end }}
data:
  {{- toYaml $data | nindent 2 }}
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
