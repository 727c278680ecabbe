{{- if .Values.toolbox.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "housekey.metadata" (list . "toolbox") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "housekey.selector" (list . "toolbox") | nindent 6 }}
  template:
    metadata:
      {{- include "housekey.podMetadata" (list . "toolbox") | nindent 6 }}
    spec:
      {{- include "housekey.pod" (list . "toolbox") | nindent 6 }}
      # It reaches the bucket as the agent service does.
      serviceAccountName: {{ include "housekey.account" (list . "agent") }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 0
      containers:
        - name: toolbox
          {{- include "housekey.container" (list . "") | nindent 10 }}
          {{- include "housekey.smallResources" . | nindent 10 }}
          command: [sleep, infinity]
          env:
            {{- include "housekey.homeVariables" . | nindent 12 }}
            {{- include "housekey.busVariables" (list . "toolbox") | nindent 12 }}
            {{- with include "housekey.s3Variables" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- range keys .Values.services | sortAlpha }}
            {{- include "housekey.databaseVariables" (list $ .) | nindent 12 }}
            {{- end }}
          volumeMounts:
            {{- include "housekey.homeMounts" . | nindent 12 }}
            - {name: tls, mountPath: /tls}
      volumes:
        {{- include "housekey.homeVolumes" . | trim | nindent 8 }}
        - name: tls
          secret: {secretName: {{ include "housekey.name" . }}-gateway-tls, items: [{key: ca.crt, path: ca.crt}]}
{{- end }}
