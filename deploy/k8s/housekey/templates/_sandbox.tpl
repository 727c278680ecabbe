{{/* The agent service adds a name, a user, images, /tmp, the memory limit and the way back to itself. */}}
{{- define "housekey.sandboxPod" -}}
apiVersion: v1
kind: Pod
metadata:
  namespace: {{ include "housekey.sandboxNamespace" . | quote }}
  {{- include "housekey.podMetadata" (list . "sandbox") | nindent 2 }}
spec:
  restartPolicy: Never
  hostname: housekey
  automountServiceAccountToken: false
  enableServiceLinks: false
  dnsPolicy: None
  dnsConfig: {nameservers: [127.0.0.1]}
  # For an evicted pod to hand over its workspace.
  terminationGracePeriodSeconds: 20
  {{- with .Values.sandbox.runtimeClassName }}
  runtimeClassName: {{ . | quote }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- include "housekey.placement" (list . .Values.sandbox) | indent 2 }}
  {{- if .Values.sandbox.firewall }}
  initContainers:
    - name: firewall
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      terminationMessagePolicy: FallbackToLogsOnError
      command: [python3, -I, -S, /opt/housekey/housekey/agent/pod/firewall.py]
      securityContext:
        runAsUser: 0
        runAsNonRoot: false
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW]}
      resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {cpu: "1", memory: 64Mi}}
      volumeMounts:
        - {name: firewall-lock, mountPath: /run}
  {{- end }}
  containers:
    - name: sandbox
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      command: [python3, -I, -m, housekey.agent.pod]
      resources: {{ toJson .Values.sandbox.resources }}
      volumeMounts:
        - {name: doors, mountPath: /run/housekey}
        - {name: workspace, mountPath: /workspace}
  volumes:
    - {name: doors, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
    - {name: workspace, emptyDir: {sizeLimit: {{ .Values.sandbox.workspace.size | quote }}}}
    {{- if .Values.sandbox.firewall }}
    - {name: firewall-lock, emptyDir: {}}
    {{- end }}
{{- end -}}
