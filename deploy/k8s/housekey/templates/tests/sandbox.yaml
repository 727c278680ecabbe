{{- $name := include "housekey.name" . }}
# Asks each service how it is, and has a sandbox refused a request, which takes the proxy, Sentinel and OPA.
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "housekey.podLabels" (list . "test") | nindent 4 }}
  annotations: {{ merge (dict "helm.sh/hook" "test") .Values.podAnnotations | toJson }}
spec:
  {{- include "housekey.pod" (list . "test") | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: test
      {{- include "housekey.container" (list . "") | nindent 6 }}
      {{- include "housekey.smallResources" . | nindent 6 }}
      command:
        - sh
        - -ec
        - |
          housekey doctor
          housekey exec -- sh -c 'curl -s "http://localhost:1/" | grep "private, loopback"' </dev/null
      env:
        - name: HOUSEKEY_TOKEN
          valueFrom: {secretKeyRef: {name: {{ $name }}-owner-token, key: token}}
        {{- if .Values.grpc.existingSecret }}
        - {name: HOUSEKEY_ADDRESS, value: "{{ first .Values.grpc.names | required "grpc.existingSecret needs its name in grpc.names" }}:7443"}
        {{- else }}
        - {name: HOUSEKEY_ADDRESS, value: "{{ include "housekey.host" (list . "gateway") }}:7443"}
        - {name: HOUSEKEY_CA_FILE, value: /tls/ca.crt}
        {{- end }}
      volumeMounts:
        - {name: tls, mountPath: /tls}
  volumes:
    - name: tls
      secret: {secretName: {{ $name }}-gateway-tls, items: [{key: ca.crt, path: ca.crt}]}
