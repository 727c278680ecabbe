{{- $monitoring := .Values.monitoring }}
{{- $scope := printf "namespace=%q,pod=~\"%s-.*\"" .Release.Namespace (include "housekey.name" .) }}
{{- $metadata := include "housekey.metadata" (list . "monitoring") | fromYaml }}
{{- $metadata = mustMergeOverwrite $metadata (dict "labels" $monitoring.labels) }}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels: {{ omit (include "housekey.selector" (list . "any") | fromYaml) "app.kubernetes.io/component" | toJson }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "SCOPE" $scope | replace "DOLLARS" (toString $monitoring.dollarsAnHour) | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
{{- $panels := list }}
{{- range $index, $panel := .Files.Get "files/panels.yaml" | replace "SCOPE" $scope | fromYamlArray }}
{{- $place := dict "w" 8 "h" 8 "x" (mul 8 (mod $index 3)) "y" (mul 8 (div $index 3)) }}
{{- $target := dict "refId" "A" "expr" $panel.query "legendFormat" "__auto" }}
{{- $shown := dict "id" (add1 $index) "type" "timeseries" "title" $panel.title "gridPos" $place "targets" (list $target) }}
{{- $_ := set $shown "datasource" (dict "type" "prometheus" "uid" "${source}") }}
{{- $panels = append $panels (set $shown "fieldConfig" (dict "defaults" (dict "unit" ($panel.unit | default "short")))) }}
{{- end }}
{{- $source := dict "name" "source" "type" "datasource" "query" "prometheus" }}
{{- $board := dict "title" (printf "Housekey (%s/%s)" .Release.Namespace .Release.Name) "schemaVersion" 39 "panels" $panels }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ mustMerge (deepCopy $metadata) (dict "labels" (dict "grafana_dashboard" "1")) | toJson }}
data:
  {{ .Release.Namespace }}-{{ include "housekey.name" . }}.json: |
    {{- set $board "templating" (dict "list" (list $source)) | toPrettyJson | nindent 4 }}
{{- end }}
