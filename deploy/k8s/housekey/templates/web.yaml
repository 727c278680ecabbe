# Apart from the gateway's own Service, so that a load balancer there does not expose plain HTTP.
apiVersion: v1
kind: Service
metadata:
  {{- include "housekey.metadata" (list . "web") | nindent 2 }}
spec:
  selector:
    {{- include "housekey.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: web, port: 8080, appProtocol: http}
{{- with .Values.web.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "housekey.metadata" (list $ "web") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ .host | quote }}]
      {{- with .tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "housekey.name" $ }}-web, port: {name: web}}
{{- end }}
{{- end }}
