{{- $name := include "housekey.name" . }}
{{- $namespace := include "housekey.sandboxNamespace" . }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels:
    {{- include "housekey.selector" (list . "sandbox") | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ ternary "privileged" "restricted" .Values.sandbox.firewall }}
  annotations:
    helm.sh/resource-policy: keep
---
# A sandbox reaches one port of the agent service, which carries its two doors: the proxy, and its own run's API.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-sandbox
  namespace: {{ $namespace | quote }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
          podSelector:
            matchLabels:
              {{- include "housekey.selector" (list . "agent") | nindent 14 }}
      ports:
        - port: 7445
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "housekey.metadata" (list . "sandbox") | nindent 2 }}
data:
  # Apart from the rest, so that kustomize can replace it.
  image: {{ .Values.sandbox.image | default (include "housekey.image" .) | quote }}
  browser-image: {{ .Values.sandbox.browserImage | quote }}
  pod.json: |
    {{- include "housekey.sandboxPod" . | fromYaml | toPrettyJson | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-agent
  namespace: {{ $namespace | quote }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-agent
  namespace: {{ $namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-agent}
subjects:
  - {kind: ServiceAccount, name: {{ include "housekey.account" (list . "agent") }}, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.sandbox.firewall }}
---
# No standard allows NET_ADMIN and forbids the rest. Without this, whoever took over the agent service could take a node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $namespace | quote }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
    - message: a sandbox may use nothing of its node
      expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
        !object.spec.?hostIPC.orValue(false) && variables.containers.all(c, !has(c.ports)) &&
        object.spec.?volumes.orValue([]).all(v, has(v.emptyDir) || has(v.downwardAPI))
    - message: only the firewall may have capabilities, and only those for the network
      expression: >-
        object.spec.securityContext.seccompProfile.type == 'RuntimeDefault' &&
        object.spec.containers.all(c, !has(c.securityContext.capabilities.add)) &&
        variables.containers.all(c,
        !c.securityContext.allowPrivilegeEscalation && !c.securityContext.?privileged.orValue(false) &&
        !has(c.securityContext.seccompProfile) && !has(c.securityContext.procMount) &&
        c.securityContext.capabilities.drop == ['ALL'] &&
        c.securityContext.capabilities.?add.orValue([]).all(name, name in ['NET_ADMIN', 'NET_RAW']))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $namespace | quote }}
spec:
  policyName: {{ $namespace | quote }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ $namespace | quote }}}
{{- end }}
