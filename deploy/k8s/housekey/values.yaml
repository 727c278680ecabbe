# docs/operating/kubernetes.md explains these. values.schema.json refuses a key that is not here.

image:
  # Built from deploy/docker/housekey.Dockerfile.
  repository: housekey
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:..., which then decides.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, which the sandboxes' namespace needs too.
  pullSecrets: []

# Of each service. 0 stops them all, as a restore needs.
replicas: 2
clusterDomain: cluster.local
# For the time that the agent is told, a routine that names no zone, and the nightly pass.
timeZone: UTC
# How long a stopping replica goes on with the runs and requests that it has.
drainSeconds: 20

# A job reads the settings and the policy first, and a mistake stops the install or the upgrade.
checkBeforeRollout: true

# Anything that housekey.toml may hold (docs/reference/settings.md). A change restarts the services, one pod at a time.
# Here sandbox.concurrent_runs is 50 unless you set it. It counts runs and execs, for each agent replica.
# packages.cache_mb (1024) is disk for each user's downloads from pip and npm, in each authd pod's emptyDir.
settings: {}

# The model of every user who has none. The Secret holds its key as `key`, and only authd gets that.
# After changing the Secret, restart authd. settings.inference.allow_members_models: false forbids other models.
sharedModel:
  api: chat
  baseUrl: ""
  name: ""
  contextTokens: 0
  existingSecret: ""

# The files of a home. These reload without a restart.
# The list in rules.yaml.
rules: []
# Each maps a file's name to its text. A connector may also be written as YAML here.
policies: {}
connectors: {}
personas: {}
# The servers in mcp.json, by name.
mcpServers: {}
# Each maps a skill's folder to its files, as PATH: TEXT. Adding or removing a file restarts the agent service.
skills: {}
# At the top of the home, such as persona.md or a CA for settings.network.ca_files.
files: {}
# ConfigMaps of your own, whose keys join those above.
existingConfigMaps:
  files: ""
  policies: ""
  connectors: ""
  personas: ""

# Each service also takes replicas, env, volumes, volumeMounts, its own of the four values that place a pod, and:
#   serviceAccount: {annotations: {...}}, or {name: ...} for one of your own
#   autoscaling: {maxReplicas: 10, cpu: 600m}, from its replicas upwards, to keep each pod at that much CPU
services:
  gateway:
    # It reads up to two imports at once, each in a process of up to 1 GiB.
    resources: {requests: {cpu: 50m, memory: 192Mi}, limits: {cpu: "2", memory: 2560Mi}}
  agent:
    # It runs up to eight queries of spaces at once, each in a process of up to 320 MiB.
    resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {cpu: "2", memory: 3584Mi}}
  scheduler:
    resources: {requests: {cpu: 25m, memory: 192Mi}, limits: {cpu: "2", memory: 512Mi}}
  memory:
    resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {cpu: "4", memory: 2Gi}}
  authd:
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {cpu: "2", memory: 1Gi}}
  sentinel:
    resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {cpu: "2", memory: 1Gi}}
opa:
  resources: {requests: {cpu: 25m, memory: 64Mi}, limits: {cpu: "2", memory: 384Mi}}

# On the objects in the release's namespace, and on every pod.
labels: {}
# On every pod, the sandboxes too.
podLabels: {}
podAnnotations: {}

# For every pod but the sandboxes.
affinity: {}
nodeSelector: {}
priorityClassName: ""
tolerations: []
# Set a key to null to leave it to the cluster.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Where the services may connect, as a NetworkPolicy's rules. Besides these, each reaches the services that it calls and the
# bundled servers, and by port alone: your own PostgreSQL (5432) and NATS (4222), settings.telemetry.otlp_url, and s3.url.
egress:
  enabled: true
  dns:
    - ports: [{port: 53, protocol: UDP}, {port: 53}]
  all: []
  gateway: []
  # The API server's usual ports. Narrow it to that server's addresses.
  agent:
    - ports: [{port: 443}, {port: 6443}, {port: 8443}, {port: 16443}]
  scheduler: []
  # To download its models.
  memory:
    - ports: [{port: 443}]
  # All that users' agents reach, once the policy has allowed it.
  authd:
    - {}
  sentinel: []

monitoring:
  # These two need the Prometheus operator.
  podMonitor: false
  alerts: false
  # A ConfigMap with the label by which Grafana's sidecar finds it.
  dashboard: false
  # On all three, for your Prometheus to select.
  labels: {}
  # Above this, all users' spending raises an alert.
  dollarsAnHour: 50

grpc:
  serviceType: ClusterIP
  serviceAnnotations: {}
  # Who may reach a LoadBalancer, such as 10.0.0.0/8.
  sourceRanges: []
  # The names and addresses by which clients outside the cluster reach the gateway, for its certificate.
  names: []
  # A TLS Secret to show to clients instead.
  existingSecret: ""

# The gateway's HTTP server, for the console and webhooks.
web:
  ingress:
    # Setting it makes the Ingress, and is the default of settings.web.public_url.
    host: ""
    className: ""
    annotations: {}
    tlsSecret: ""

sandbox:
  # NAMESPACE-sandboxes if empty. The chart makes it, and leaves it behind.
  namespace: ""
  # The target `sandbox` of the same Dockerfile, at the same version, or an image built FROM it. If empty, the larger one above.
  image: ""
  # The target `browser` of the same Dockerfile, at the same version. Without it the agent cannot browse.
  browserImage: ""
  # Pods that each agent replica keeps ready for the next runs. Each holds about 150 MB.
  warmPods: 2
  # Such as gvisor or kata.
  runtimeClassName: ""
  # For a cluster that does not enforce NetworkPolicy: an init container sets each sandbox's firewall.
  # It needs NET_ADMIN, so the sandboxes' namespace, and no other, leaves the restricted standard.
  firewall: false
  # The memory limit is settings.sandbox.memory_mb.
  resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: "2"}}
  affinity: {}
  nodeSelector: {}
  priorityClassName: ""
  tolerations: []
  workspace:
    # On the node's disk, during a run. Up to 1Gi is kept for the next.
    size: 1Gi
    # After a conversation's last run.
    keep: 30d

certManager:
  # Otherwise the chart's own job makes the certificates.
  enabled: false
  # A CA issuer that signs for nobody else. If empty, the chart makes one.
  issuerRef: {}

postgresql:
  # A Secret with a URL under each service's name. Setting it replaces the bundled server.
  existingSecret: ""
  # Pin a Housekey image here, so that an upgrade does not restart the server.
  image: ""
  size: 20Gi
  storageClass: ""
  maxConnections: 300
  resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {cpu: "4", memory: 2Gi}}

nats:
  # A Secret whose key `url` is tls://USER:PASSWORD@HOST:4222. Setting it replaces the bundled server.
  existingSecret: ""
  # That Secret has a URL under each service's name, and under `toolbox`, in place of `url`.
  urlForEach: false
  image: ""
  size: 2Gi
  storageClass: ""
  resources: {requests: {cpu: 25m, memory: 64Mi}, limits: {cpu: "2", memory: 512Mi}}

# Where users' files are kept. Without a bucket they are in PostgreSQL. settings.files.quota_mb limits each user.
s3:
  bucket: ""
  # Empty for Amazon's own.
  url: ""
  region: us-east-1
  # A Secret with the keys `keyId` and `secret`. Without it, the agent pods' own role is used.
  existingSecret: ""

# A pod that reaches all six databases, for `housekey backup` and `restore`. It has no vault key.
toolbox:
  enabled: false
