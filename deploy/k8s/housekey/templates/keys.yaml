{{- $name := include "housekey.name" . }}
{{- $keys := dict (print $name "-vault-key") "vault" (print $name "-audit-key") "audit" (print $name "-owner-token") "token" }}
{{- if not .Values.postgresql.existingSecret }}
{{- range keys .Values.services }}{{ $_ := set $keys (printf "%s-%s-password" $name .) "password" }}{{ end }}
{{- end }}
{{- if not .Values.nats.existingSecret }}
{{- range include "housekey.natsUsers" . | fromJsonArray }}{{ $_ := set $keys (printf "%s-nats-%s-password" $name .) "password" }}{{ end }}
{{- end }}
{{- $certificates := ternary dict (include "housekey.certificates" . | fromJson) .Values.certManager.enabled }}
{{- $labels := include "housekey.selector" (list . "keys") | fromYaml }}
{{- $plan := dict "namespace" .Release.Namespace "labels" $labels "keys" $keys "authority" (print $name "-ca") "certificates" $certificates }}
{{- $checked := ternary (list "files" "policies" "connectors") list .Values.checkBeforeRollout }}
{{- define "housekey.hookMetadata" -}}
{{ include "housekey.metadata" . }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "housekey.hookMetadata" (list . "keys") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "housekey.hookMetadata" (list . "keys") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  {{- if $certificates }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, patch]
    resourceNames: {{ append (keys $certificates | sortAlpha) $plan.authority | toJson }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "housekey.hookMetadata" (list . "keys") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-keys}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-keys, namespace: {{ .Release.Namespace | quote }}}
{{- range $checked }}
---
# The release's own ConfigMap changes only after the check.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "housekey.hookMetadata" (list $ (print "next-" .)) | nindent 2 }}
data:
  {{- include "housekey.homeData" (list $ .) | nindent 2 }}
{{- end }}
---
# Makes those of the release's Secrets that are missing, and checks the settings and the policy.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "housekey.hookMetadata" (list . "keys") | nindent 2 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 3
  {{- if $checked }}
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {containerName: check, operator: In, values: [1]}}
  {{- end }}
  ttlSecondsAfterFinished: 120
  template:
    metadata:
      {{- include "housekey.podMetadata" (list . "keys") | nindent 6 }}
    spec:
      {{- include "housekey.pod" (list . "keys") | nindent 6 }}
      serviceAccountName: {{ $name }}-keys
      restartPolicy: Never
      containers:
        - name: keys
          {{- include "housekey.container" (list . "") | nindent 10 }}
          {{- include "housekey.smallResources" . | nindent 10 }}
          command: [python3, -m, housekey.operations.supervisor.cluster_keys]
          args:
            - |
              {{- toPrettyJson $plan | nindent 14 }}
        {{- if $checked }}
        - name: check
          {{- include "housekey.container" (list . "") | nindent 10 }}
          {{- include "housekey.smallResources" . | nindent 10 }}
          command: [python3, -m, housekey.operations.supervisor.cluster_check, /etc/housekey]
          env:
            {{- include "housekey.homeVariables" . | nindent 12 }}
          volumeMounts:
            - {name: files, mountPath: /etc/housekey}
            - {name: policies, mountPath: /etc/housekey/policies}
            - {name: connectors, mountPath: /etc/housekey/connectors}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $checked }}
        - name: {{ . }}
          projected:
            sources:
              - configMap: {name: {{ $name }}-next-{{ . }}}
              {{- with get $.Values.existingConfigMaps . }}
              # On a first install, a parent chart has not made it yet.
              - configMap: {name: {{ . | quote }}, optional: true}
              {{- end }}
        {{- end }}
        {{- end }}
