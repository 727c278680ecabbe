{{- $name := include "housekey.name" . }}
{{- $keys := dict "gateway" "owner-token" "authd" "vault-key" "sentinel" "audit-key" }}
{{- range $service, $values := .Values.services }}
{{- $it := list $ $service }}
{{- $replicas := ternary $values.replicas $.Values.replicas (and (hasKey $values "replicas") (gt (int $.Values.replicas) 0)) }}
{{- $scaling := ternary $values.autoscaling nil (gt (int $replicas) 0) }}
{{- if not (dig "serviceAccount" "name" "" $values) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "housekey.metadata" $it | nindent 2 }}
  {{- with dig "serviceAccount" "annotations" dict $values }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
{{- with $scaling }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "housekey.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-{{ $service }}}
  minReplicas: {{ int $replicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    # Not a share of the request, which is small. A replica can use about one core.
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: {{ .cpu | default "600m" | quote }}}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "housekey.metadata" $it | nindent 2 }}
spec:
  {{- if not $scaling }}
  replicas: {{ int $replicas }}
  {{- end }}
  # A new pod migrates its schema before it is ready. If that fails, the old pods go on serving.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "housekey.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "housekey.podLabels" $it | nindent 8 }}
      annotations:
        housekey/settings: {{ include "housekey.settings" $ | sha256sum | quote }}
        {{- if eq $service "agent" }}
        housekey/sandbox: {{ print (include "housekey.sandboxPod" $) $.Values.sandbox.image $.Values.sandbox.browserImage | sha256sum | quote }}
        {{- else if eq $service "gateway" }}
        housekey/names: {{ toJson $.Values.grpc.names | sha256sum | quote }}
        {{- end }}
        kubectl.kubernetes.io/default-container: {{ $service }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        {{- with $.Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "housekey.pod" $it | nindent 6 }}
      serviceAccountName: {{ include "housekey.account" $it }}
      automountServiceAccountToken: {{ eq $service "agent" }}
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 15 }}
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "housekey.selector" $it | nindent 14 }}
      {{- if eq $service "sentinel" }}
      initContainers:
        # A sidecar, so that it starts before Sentinel and stops after it. It listens on a Unix socket only.
        # `housekey serve` gives it the same GOGC and GOMEMLIMIT as on one machine.
        - name: opa
          restartPolicy: Always
          {{- include "housekey.container" (list $ "") | nindent 10 }}
          command: [housekey, serve, opa]
          env:
            {{- include "housekey.homeVariables" $ | nindent 12 }}
          resources: {{ toJson $.Values.opa.resources }}
          startupProbe:
            exec: &opa-health
              command: [curl, -fsS, --unix-socket, /etc/housekey/state/runtime/opa.sock, "http://opa/health"]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            exec: *opa-health
            periodSeconds: 20
            timeoutSeconds: 10
          volumeMounts:
            {{- include "housekey.homeMounts" $ | nindent 12 }}
      {{- end }}
      containers:
        - name: {{ $service }}
          {{- include "housekey.container" (list $ "") | nindent 10 }}
          command: [housekey, serve, {{ $service }}]
          env:
            {{- include "housekey.homeVariables" $ | nindent 12 }}
            {{- include "housekey.databaseVariables" $it | nindent 12 }}
            {{- include "housekey.busVariables" $it | nindent 12 }}
            - name: HOUSEKEY_CLUSTER__POD_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- if and (eq $service "agent") $.Values.s3.existingSecret }}
            {{- include "housekey.s3Variables" $ | trim | nindent 12 }}
            {{- end }}
            {{- if and (eq $service "authd") $.Values.sharedModel.existingSecret }}
            - name: HOUSEKEY_SHARED_MODEL_KEY
              valueFrom: {secretKeyRef: {name: {{ $.Values.sharedModel.existingSecret | quote }}, key: key}}
            {{- end }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: metrics, containerPort: 9090}
            {{- if eq $service "gateway" }}
            - {name: web, containerPort: 8080}
            {{- else if eq $service "authd" }}
            - {name: proxy, containerPort: 7444}
            {{- else if eq $service "agent" }}
            - {name: doors, containerPort: 7445}
            - {name: canary, containerPort: 7446}
            {{- end }}
          resources: {{ toJson $values.resources }}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            {{- include "housekey.homeMounts" $ | nindent 12 }}
            - {name: tls, mountPath: /tls}
            {{- if hasKey $keys $service }}
            - {name: keys, mountPath: /keys}
            {{- end }}
            {{- if eq $service "agent" }}
            - {name: sandbox, mountPath: /sandbox}
            {{- if $.Values.skills }}
            - {name: skills, mountPath: /etc/housekey/skills}
            {{- end }}
            {{- else if and (eq $service "gateway") $.Values.grpc.existingSecret }}
            - {name: public-tls, mountPath: /public-tls}
            {{- end }}
            {{- with $values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- include "housekey.homeVolumes" $ | trim | nindent 8 }}
        - {name: tls, secret: {secretName: {{ $name }}-{{ $service }}-tls, defaultMode: 288}}
        {{- with get $keys $service }}
        - {name: keys, secret: {secretName: {{ $name }}-{{ . }}, defaultMode: 288}}
        {{- end }}
        {{- if eq $service "agent" }}
        - {name: sandbox, configMap: {name: {{ $name }}-sandbox}}
        {{- with $.Values.skills }}
        - name: skills
          configMap:
            name: {{ $name }}-skills
            items:
              {{- range $skill, $files := . }}
              {{- range $path, $_ := $files }}
              - {key: {{ print $skill "/" $path | sha256sum | quote }}, path: {{ print $skill "/" $path | quote }}}
              {{- end }}
              {{- end }}
        {{- end }}
        {{- else if and (eq $service "gateway") $.Values.grpc.existingSecret }}
        - {name: public-tls, secret: {secretName: {{ $.Values.grpc.existingSecret | quote }}, defaultMode: 288}}
        {{- end }}
        {{- with $values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "housekey.metadata" $it | nindent 2 }}
  {{- if and (eq $service "gateway") $.Values.grpc.serviceAnnotations }}
  annotations: {{ toJson $.Values.grpc.serviceAnnotations }}
  {{- end }}
spec:
  {{- if eq $service "gateway" }}
  type: {{ $.Values.grpc.serviceType }}
  {{- with $.Values.grpc.sourceRanges }}
  {{- if ne $.Values.grpc.serviceType "LoadBalancer" }}{{ fail "grpc.sourceRanges needs grpc.serviceType: LoadBalancer" }}{{ end }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  {{- else }}
  # Headless, since each caller spreads its calls over the replicas itself.
  clusterIP: None
  {{- end }}
  selector:
    {{- include "housekey.selector" $it | nindent 4 }}
  ports:
    - {name: grpc, port: 7443, appProtocol: tls}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "housekey.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "housekey.selector" $it | nindent 6 }}
{{- end }}
