---
# Source: housekey/templates/sandboxes.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "housekey-sandboxes"
  labels:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: sandbox
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
---
# Source: housekey/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: housekey-agent
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: agent
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"gateway","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"agent","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: "housekey-sandboxes"}
      ports:
        - port: 7445
    # The canary is open to all, so that only a sandbox's own policy can keep it out of reach.
    - ports:
        - port: 7446
        - port: 9090
  egress:
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"agent","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"scheduler","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"memory","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"authd","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
        - port: 7444
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"sentinel","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"postgresql","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 5432
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"nats","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 4222
    - {"ports":[{"port":53,"protocol":"UDP"},{"port":53}]}
    - {"ports":[{"port":443},{"port":6443},{"port":8443},{"port":16443}]}
---
# Source: housekey/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: housekey-authd
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: authd
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: authd
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"gateway","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"agent","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"scheduler","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"memory","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"authd","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
        - port: 7444
    - ports:
        - port: 9090
  egress:
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"authd","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
        - port: 7444
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"sentinel","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"postgresql","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 5432
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"nats","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 4222
    - {"ports":[{"port":53,"protocol":"UDP"},{"port":53}]}
    - {}
---
# Source: housekey/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: housekey-gateway
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: gateway
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"gateway","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - ports:
        - port: 7443
        - port: 8080
        - port: 9090
  egress:
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"gateway","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"agent","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"scheduler","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"memory","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"authd","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
        - port: 7444
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"sentinel","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"postgresql","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 5432
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"nats","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 4222
    - {"ports":[{"port":53,"protocol":"UDP"},{"port":53}]}
---
# Source: housekey/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: housekey-memory
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: memory
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: memory
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"gateway","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"agent","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"scheduler","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"memory","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - ports:
        - port: 9090
  egress:
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"memory","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"authd","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
        - port: 7444
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"sentinel","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"postgresql","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 5432
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"nats","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 4222
    - {"ports":[{"port":53,"protocol":"UDP"},{"port":53}]}
    - {"ports":[{"port":443}]}
---
# Source: housekey/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: housekey-scheduler
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: scheduler
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"gateway","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"agent","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"scheduler","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - ports:
        - port: 9090
  egress:
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"scheduler","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"memory","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"authd","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
        - port: 7444
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"sentinel","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"postgresql","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 5432
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"nats","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 4222
    - {"ports":[{"port":53,"protocol":"UDP"},{"port":53}]}
---
# Source: housekey/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: housekey-sentinel
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: sentinel
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: sentinel
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"gateway","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"agent","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"scheduler","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"memory","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"authd","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"sentinel","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - ports:
        - port: 9090
  egress:
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"sentinel","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 7443
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"postgresql","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 5432
    - to:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"nats","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 4222
    - {"ports":[{"port":53,"protocol":"UDP"},{"port":53}]}
---
# Source: housekey/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: housekey-postgresql
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: postgresql
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: postgresql
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"gateway","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"agent","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"scheduler","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"memory","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"authd","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"sentinel","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"toolbox","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 5432
---
# Source: housekey/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: housekey-nats
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: nats
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: nats
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"gateway","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"agent","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"scheduler","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"memory","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"authd","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"sentinel","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
        - podSelector:
            matchLabels: {"app.kubernetes.io/component":"toolbox","app.kubernetes.io/instance":"housekey","app.kubernetes.io/name":"housekey"}
      ports:
        - port: 4222

---
# Source: housekey/templates/sandboxes.yaml
# A sandbox reaches one port of the agent service, which carries its two doors: the proxy, and its own run's API.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: housekey-sandbox
  namespace: "housekey-sandboxes"
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: "housekey"}
          podSelector:
            matchLabels:
              app.kubernetes.io/name: housekey
              app.kubernetes.io/instance: "housekey"
              app.kubernetes.io/component: agent
      ports:
        - port: 7445
---
# Source: housekey/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: housekey-agent
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: agent
---
# Source: housekey/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: housekey-authd
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: authd
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: authd
---
# Source: housekey/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: housekey-gateway
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: gateway
---
# Source: housekey/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: housekey-memory
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: memory
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: memory
---
# Source: housekey/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: housekey-scheduler
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: scheduler
---
# Source: housekey/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: housekey-sentinel
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: sentinel
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: sentinel

---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: housekey-agent
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: housekey-authd
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: authd
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: housekey-gateway
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: housekey-memory
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: memory
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: housekey-scheduler
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: housekey-sentinel
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: sentinel
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
---
# Source: housekey/templates/home.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-connectors
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: connectors
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
data:
  {}
---
# Source: housekey/templates/home.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-files
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: files
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
data:
  housekey.toml: |
    [audit]
      key_file = "/keys/key"
  
    [bus]
      ca_file = "/tls/ca.crt"
  
    [cluster]
      drain_seconds = 20.0
      host = "housekey-{service}.housekey.svc.cluster.local"
      keep_workspaces = "30d"
      sandbox_templates = "/sandbox"
      tls_folder = "/tls"
      warm_pods = "2"
  
    [grpc]
      certificate_file = "/tls/tls.crt"
      key_file = "/tls/tls.key"
      listen = "[::]:7443"
      owner_token_file = "/keys/token"
  
    [sandbox]
      backend = "auto"
      concurrent_runs = 50
  
    [telemetry]
      listen = "[::]:9090"
      log_format = "json"
  
    [vault]
      key_file = "/keys/key"
  
    [web]
      address = "0.0.0.0"
      port = 8080.0
---
# Source: housekey/templates/home.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-personas
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: personas
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
data:
  {}
---
# Source: housekey/templates/home.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-policies
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: policies
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
data:
  {}

---
# Source: housekey/templates/sandboxes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-sandbox
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: sandbox
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
data:
  # Apart from the rest, so that kustomize can replace it.
  image: "housekey:0.1.0"
  browser-image: ""
  pod.json: |
    {
      "apiVersion": "v1",
      "kind": "Pod",
      "metadata": {
        "annotations": {},
        "labels": {
          "app.kubernetes.io/component": "sandbox",
          "app.kubernetes.io/instance": "housekey",
          "app.kubernetes.io/name": "housekey"
        },
        "namespace": "housekey-sandboxes"
      },
      "spec": {
        "automountServiceAccountToken": false,
        "containers": [
          {
            "command": [
              "python3",
              "-I",
              "-m",
              "housekey.agent.pod"
            ],
            "imagePullPolicy": "IfNotPresent",
            "name": "sandbox",
            "resources": {
              "limits": {
                "cpu": "2"
              },
              "requests": {
                "cpu": "100m",
                "memory": "128Mi"
              }
            },
            "securityContext": {
              "allowPrivilegeEscalation": false,
              "capabilities": {
                "drop": [
                  "ALL"
                ]
              },
              "readOnlyRootFilesystem": true
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
              {
                "mountPath": "/run/housekey",
                "name": "doors"
              },
              {
                "mountPath": "/workspace",
                "name": "workspace"
              }
            ]
          }
        ],
        "dnsConfig": {
          "nameservers": [
            "127.0.0.1"
          ]
        },
        "dnsPolicy": "None",
        "enableServiceLinks": false,
        "hostname": "housekey",
        "restartPolicy": "Never",
        "securityContext": {
          "fsGroupChangePolicy": "OnRootMismatch",
          "runAsNonRoot": true,
          "seccompProfile": {
            "type": "RuntimeDefault"
          }
        },
        "terminationGracePeriodSeconds": 20,
        "volumes": [
          {
            "emptyDir": {
              "medium": "Memory",
              "sizeLimit": "1Mi"
            },
            "name": "doors"
          },
          {
            "emptyDir": {
              "sizeLimit": "1Gi"
            },
            "name": "workspace"
          }
        ]
      }
    }
---
# Source: housekey/templates/servers.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-postgresql
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: postgresql
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
data:
  postgresql.sh: |
    #!/bin/sh
    # Starts the bundled PostgreSQL. Its superuser has no password and is reached only by the pod's own socket.
    set -eu
    export PATH=/opt/programs/bin:$PATH PGDATA=/data/postgresql PGHOST=/tmp PGUSER=postgres
    if [ ! -d "$PGDATA" ]; then
      rm -rf "$PGDATA.new"
      initdb --pgdata "$PGDATA.new" --username postgres --encoding UTF8 --locale C.UTF-8 --data-checksums >/dev/null
      mv "$PGDATA.new" "$PGDATA"
    fi
    chmod 700 "$PGDATA"
    rm -f "$PGDATA/postmaster.pid"
    printf 'local all postgres trust\nhostssl housekey all all scram-sha-256\n' >"$PGDATA/pg_hba.conf"
  
    pg_ctl start --wait --timeout 3600 --silent --options "-h '' -k /tmp"
    psql -Atc "SELECT 1 FROM pg_database WHERE datname = 'housekey'" | grep -q 1 || createdb housekey
    PGOPTIONS='-c client_min_messages=warning' psql --quiet --file /config/roles.sql housekey
    pg_ctl stop --wait --timeout 3600 --silent
  
    # An error's statement and details may quote a user's text, so they are not logged.
    postgres -h '*' -k /tmp -c max_connections="$MAX_CONNECTIONS" -c shared_buffers=256MB \
      -c ssl=on -c ssl_cert_file=/tls/tls.crt -c ssl_key_file=/tls/tls.key \
      -c log_min_error_statement=panic -c log_error_verbosity=terse &
    server=$!
    # SIGINT is its fast shutdown, and SIGHUP makes it read a renewed certificate.
    trap 'kill -INT $server; wait $server; exit' TERM
    while sleep 3600; do kill -HUP $server; done &
    wait $server
  roles.sql: |
    -- A role and a schema for each service, closed to the others. Safe to repeat.
    -- Run it with psql 15 or newer in Housekey's database, as its owner with CREATEROLE, with these in the environment:
    -- GATEWAY_PASSWORD, AGENT_PASSWORD, SCHEDULER_PASSWORD, MEMORY_PASSWORD, AUTHD_PASSWORD, SENTINEL_PASSWORD.
    -- Where only a superuser may add pgvector, have one run `CREATE EXTENSION vector` there first.
    \set ON_ERROR_STOP on
    \getenv gateway GATEWAY_PASSWORD
    \getenv agent AGENT_PASSWORD
    \getenv scheduler SCHEDULER_PASSWORD
    \getenv memory MEMORY_PASSWORD
    \getenv authd AUTHD_PASSWORD
    \getenv sentinel SENTINEL_PASSWORD
  
    CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;
    REVOKE CREATE ON SCHEMA public FROM PUBLIC;
  
    SELECT
      CASE WHEN to_regrole('housekey_' || name) IS NULL THEN format('CREATE ROLE %I', 'housekey_' || name) END,
      format('ALTER ROLE %I LOGIN PASSWORD %L', 'housekey_' || name, password),
      -- Only who can act as a role may give it a schema.
      CASE WHEN current_setting('is_superuser') = 'off' THEN format('GRANT %I TO CURRENT_USER', 'housekey_' || name) END,
      format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), 'housekey_' || name),
      format('CREATE SCHEMA IF NOT EXISTS %I AUTHORIZATION %I', name, 'housekey_' || name)
    FROM (VALUES
      ('gateway', :'gateway'), ('agent', :'agent'), ('scheduler', :'scheduler'),
      ('memory', :'memory'), ('authd', :'authd'), ('sentinel', :'sentinel')
    ) AS services (name, password)
    \gexec
---
# Source: housekey/templates/servers.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-nats
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: nats
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
data:
  nats.sh: |
    #!/bin/sh
    # Starts the bundled NATS. SIGHUP makes it read a renewed certificate.
    while sleep 3600; do kill -HUP $$; done &
    exec /usr/sbin/nats-server --config /config/nats.conf
  nats.conf: |
    port: 4222
    http_port: 8222
    jetstream { store_dir: /data }
    tls { cert_file: /tls/tls.crt, key_file: /tls/tls.key, timeout: 10 }
    authorization {
      timeout: 10
      users: [
        {
          user: agent, password: $NATS_AGENT_PASSWORD
          permissions: {publish: ["$JS.API.STREAM.CREATE.HOUSEKEY","$JS.API.CONSUMER.INFO.HOUSEKEY.*","$JS.API.CONSUMER.CREATE.HOUSEKEY","$JS.API.CONSUMER.CREATE.HOUSEKEY.>","$JS.API.CONSUMER.DURABLE.CREATE.HOUSEKEY.*","$JS.ACK.HOUSEKEY.>","$JS.FC.HOUSEKEY.>","housekey.v1.folder_restored","housekey.v1.question_asked","housekey.v1.run_ended","housekey.v1.skill_proposed","housekey.v1.space_changed"]}
        }
        {
          user: authd, password: $NATS_AUTHD_PASSWORD
          permissions: {publish: ["$JS.API.STREAM.CREATE.HOUSEKEY","$JS.API.CONSUMER.INFO.HOUSEKEY.*","$JS.API.CONSUMER.CREATE.HOUSEKEY","$JS.API.CONSUMER.CREATE.HOUSEKEY.>","$JS.API.CONSUMER.DURABLE.CREATE.HOUSEKEY.*","$JS.ACK.HOUSEKEY.>","$JS.FC.HOUSEKEY.>","housekey.v1.budget_reached","housekey.v1.connection_failed","housekey.v1.connection_made","housekey.v1.effect_unknown"]}
        }
        {
          user: gateway, password: $NATS_GATEWAY_PASSWORD
          permissions: {publish: ["$JS.API.STREAM.CREATE.HOUSEKEY","$JS.API.CONSUMER.INFO.HOUSEKEY.*","$JS.API.CONSUMER.CREATE.HOUSEKEY","$JS.API.CONSUMER.CREATE.HOUSEKEY.>","$JS.API.CONSUMER.DURABLE.CREATE.HOUSEKEY.*","$JS.ACK.HOUSEKEY.>","$JS.FC.HOUSEKEY.>","$JS.API.STREAM.INFO.HOUSEKEY","$JS.API.STREAM.MSG.DELETE.HOUSEKEY"]}
        }
        {
          user: memory, password: $NATS_MEMORY_PASSWORD
          permissions: {publish: ["$JS.API.STREAM.CREATE.HOUSEKEY","$JS.API.CONSUMER.INFO.HOUSEKEY.*","$JS.API.CONSUMER.CREATE.HOUSEKEY","$JS.API.CONSUMER.CREATE.HOUSEKEY.>","$JS.API.CONSUMER.DURABLE.CREATE.HOUSEKEY.*","$JS.ACK.HOUSEKEY.>","$JS.FC.HOUSEKEY.>","housekey.v1.memory_changed","housekey.v1.principle_proposed"]}
        }
        {
          user: scheduler, password: $NATS_SCHEDULER_PASSWORD
          permissions: {publish: ["$JS.API.STREAM.CREATE.HOUSEKEY","$JS.API.CONSUMER.INFO.HOUSEKEY.*","$JS.API.CONSUMER.CREATE.HOUSEKEY","$JS.API.CONSUMER.CREATE.HOUSEKEY.>","$JS.API.CONSUMER.DURABLE.CREATE.HOUSEKEY.*","$JS.ACK.HOUSEKEY.>","$JS.FC.HOUSEKEY.>","housekey.v1.delivery_requested","housekey.v1.routine_changed","housekey.v1.routine_finished","housekey.v1.routines_fired"]}
        }
        {
          user: sentinel, password: $NATS_SENTINEL_PASSWORD
          permissions: {publish: ["$JS.API.STREAM.CREATE.HOUSEKEY","$JS.API.CONSUMER.INFO.HOUSEKEY.*","$JS.API.CONSUMER.CREATE.HOUSEKEY","$JS.API.CONSUMER.CREATE.HOUSEKEY.>","$JS.API.CONSUMER.DURABLE.CREATE.HOUSEKEY.*","$JS.ACK.HOUSEKEY.>","$JS.FC.HOUSEKEY.>","housekey.v1.approval_referred","housekey.v1.approval_requested","housekey.v1.approval_settled","housekey.v1.grant_revoked","housekey.v1.policy_rejected","housekey.v1.user_suspended","$KV.housekey-audit.>","$JS.API.STREAM.*.KV_housekey-audit","$JS.API.STREAM.MSG.GET.KV_housekey-audit","$JS.API.DIRECT.GET.KV_housekey-audit.>"]}
        }
        {
          user: toolbox, password: $NATS_TOOLBOX_PASSWORD
          permissions: {publish: ["$JS.API.STREAM.DELETE.*"]}
        }
      ]
    }
---
# Source: housekey/templates/sandboxes.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: housekey-agent
  namespace: "housekey-sandboxes"
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, delete]}
---
# Source: housekey/templates/sandboxes.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: housekey-agent
  namespace: "housekey-sandboxes"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: housekey-agent}
subjects:
  - {kind: ServiceAccount, name: housekey-agent, namespace: "housekey"}

---
# Source: housekey/templates/servers.yaml
apiVersion: v1
kind: Service
metadata:
  name: housekey-postgresql
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: postgresql
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: postgresql
  ports:
    - {name: postgresql, port: 5432}
---
# Source: housekey/templates/servers.yaml
apiVersion: v1
kind: Service
metadata:
  name: housekey-nats
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: nats
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: nats
  ports:
    - {name: nats, port: 4222}
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: housekey-agent
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  # Headless, since each caller spreads its calls over the replicas itself.
  clusterIP: None
  selector:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: agent
  ports:
    - {name: grpc, port: 7443, appProtocol: tls}
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: housekey-authd
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: authd
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  # Headless, since each caller spreads its calls over the replicas itself.
  clusterIP: None
  selector:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: authd
  ports:
    - {name: grpc, port: 7443, appProtocol: tls}
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: housekey-gateway
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: gateway
  ports:
    - {name: grpc, port: 7443, appProtocol: tls}
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: housekey-memory
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: memory
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  # Headless, since each caller spreads its calls over the replicas itself.
  clusterIP: None
  selector:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: memory
  ports:
    - {name: grpc, port: 7443, appProtocol: tls}
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: housekey-scheduler
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  # Headless, since each caller spreads its calls over the replicas itself.
  clusterIP: None
  selector:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: scheduler
  ports:
    - {name: grpc, port: 7443, appProtocol: tls}
---
# Source: housekey/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: housekey-sentinel
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: sentinel
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  # Headless, since each caller spreads its calls over the replicas itself.
  clusterIP: None
  selector:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: sentinel
  ports:
    - {name: grpc, port: 7443, appProtocol: tls}
---
# Source: housekey/templates/web.yaml
# Apart from the gateway's own Service, so that a load balancer there does not expose plain HTTP.
apiVersion: v1
kind: Service
metadata:
  name: housekey-web
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: web
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    app.kubernetes.io/name: housekey
    app.kubernetes.io/instance: "housekey"
    app.kubernetes.io/component: gateway
  ports:
    - {name: web, port: 8080, appProtocol: http}

---
# Source: housekey/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: housekey-agent
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # A new pod migrates its schema before it is ready. If that fails, the old pods go on serving.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: housekey
        app.kubernetes.io/name: housekey
      annotations:
        housekey/settings: "9e18646ab924fa99cb7b9c6eb064869b9edb5620d13fc95d45accc93b2e5ac10"
        housekey/sandbox: "6e3dc0ea6044fc9ef74a48367851cb7982bbc8232e20b2b1f921b17c1c9f02da"
        kubectl.kubernetes.io/default-container: agent
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      enableServiceLinks: false
      securityContext: {"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      serviceAccountName: housekey-agent
      automountServiceAccountToken: true
      terminationGracePeriodSeconds: 35
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: housekey
              app.kubernetes.io/instance: "housekey"
              app.kubernetes.io/component: agent
      containers:
        - name: agent
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          command: [housekey, serve, agent]
          env:
            - {name: HOUSEKEY_HOME, value: /etc/housekey}
            - {name: HOME, value: /tmp}
            - {name: TZ, value: "UTC"}
            - name: AGENT_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-agent-password, key: password}}
            - name: HOUSEKEY_DATABASE__URLS__AGENT
              value: postgresql://housekey_agent:$(AGENT_PASSWORD)@housekey-postgresql.housekey.svc.cluster.local/housekey?sslmode=verify-full&sslrootcert=/tls/ca.crt
            - name: NATS_AGENT_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-agent-password, key: password}}
            - name: HOUSEKEY_BUS__URL
              value: tls://agent:$(NATS_AGENT_PASSWORD)@housekey-nats.housekey.svc.cluster.local:4222
            - name: HOUSEKEY_CLUSTER__POD_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: metrics, containerPort: 9090}
            - {name: doors, containerPort: 7445}
            - {name: canary, containerPort: 7446}
          resources: {"limits":{"cpu":"2","memory":"3584Mi"},"requests":{"cpu":"100m","memory":"192Mi"}}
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
            - {name: files, mountPath: /etc/housekey}
            - {name: policies, mountPath: /etc/housekey/policies}
            - {name: connectors, mountPath: /etc/housekey/connectors}
            - {name: personas, mountPath: /etc/housekey/personas}
            - {name: state, mountPath: /etc/housekey/state}
            - {name: logs, mountPath: /etc/housekey/logs}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls}
            - {name: sandbox, mountPath: /sandbox}
      volumes:
        - name: connectors
          projected:
            sources:
              - configMap: {name: housekey-connectors}
        - name: files
          projected:
            sources:
              - configMap: {name: housekey-files}
        - name: personas
          projected:
            sources:
              - configMap: {name: housekey-personas}
        - name: policies
          projected:
            sources:
              - configMap: {name: housekey-policies}
        - {name: state, emptyDir: {}}
        - {name: logs, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: housekey-agent-tls, defaultMode: 288}}
        - {name: sandbox, configMap: {name: housekey-sandbox}}
---
# Source: housekey/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: housekey-authd
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: authd
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # A new pod migrates its schema before it is ready. If that fails, the old pods go on serving.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: authd
  template:
    metadata:
      labels:
        app.kubernetes.io/component: authd
        app.kubernetes.io/instance: housekey
        app.kubernetes.io/name: housekey
      annotations:
        housekey/settings: "9e18646ab924fa99cb7b9c6eb064869b9edb5620d13fc95d45accc93b2e5ac10"
        kubectl.kubernetes.io/default-container: authd
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      enableServiceLinks: false
      securityContext: {"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      serviceAccountName: housekey-authd
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: housekey
              app.kubernetes.io/instance: "housekey"
              app.kubernetes.io/component: authd
      containers:
        - name: authd
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          command: [housekey, serve, authd]
          env:
            - {name: HOUSEKEY_HOME, value: /etc/housekey}
            - {name: HOME, value: /tmp}
            - {name: TZ, value: "UTC"}
            - name: AUTHD_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-authd-password, key: password}}
            - name: HOUSEKEY_DATABASE__URLS__AUTHD
              value: postgresql://housekey_authd:$(AUTHD_PASSWORD)@housekey-postgresql.housekey.svc.cluster.local/housekey?sslmode=verify-full&sslrootcert=/tls/ca.crt
            - name: NATS_AUTHD_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-authd-password, key: password}}
            - name: HOUSEKEY_BUS__URL
              value: tls://authd:$(NATS_AUTHD_PASSWORD)@housekey-nats.housekey.svc.cluster.local:4222
            - name: HOUSEKEY_CLUSTER__POD_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: metrics, containerPort: 9090}
            - {name: proxy, containerPort: 7444}
          resources: {"limits":{"cpu":"2","memory":"1Gi"},"requests":{"cpu":"100m","memory":"256Mi"}}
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
            - {name: files, mountPath: /etc/housekey}
            - {name: policies, mountPath: /etc/housekey/policies}
            - {name: connectors, mountPath: /etc/housekey/connectors}
            - {name: personas, mountPath: /etc/housekey/personas}
            - {name: state, mountPath: /etc/housekey/state}
            - {name: logs, mountPath: /etc/housekey/logs}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls}
            - {name: keys, mountPath: /keys}
      volumes:
        - name: connectors
          projected:
            sources:
              - configMap: {name: housekey-connectors}
        - name: files
          projected:
            sources:
              - configMap: {name: housekey-files}
        - name: personas
          projected:
            sources:
              - configMap: {name: housekey-personas}
        - name: policies
          projected:
            sources:
              - configMap: {name: housekey-policies}
        - {name: state, emptyDir: {}}
        - {name: logs, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: housekey-authd-tls, defaultMode: 288}}
        - {name: keys, secret: {secretName: housekey-vault-key, defaultMode: 288}}
---
# Source: housekey/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: housekey-gateway
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # A new pod migrates its schema before it is ready. If that fails, the old pods go on serving.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/component: gateway
        app.kubernetes.io/instance: housekey
        app.kubernetes.io/name: housekey
      annotations:
        housekey/settings: "9e18646ab924fa99cb7b9c6eb064869b9edb5620d13fc95d45accc93b2e5ac10"
        housekey/names: "4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"
        kubectl.kubernetes.io/default-container: gateway
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      enableServiceLinks: false
      securityContext: {"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      serviceAccountName: housekey-gateway
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: housekey
              app.kubernetes.io/instance: "housekey"
              app.kubernetes.io/component: gateway
      containers:
        - name: gateway
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          command: [housekey, serve, gateway]
          env:
            - {name: HOUSEKEY_HOME, value: /etc/housekey}
            - {name: HOME, value: /tmp}
            - {name: TZ, value: "UTC"}
            - name: GATEWAY_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-gateway-password, key: password}}
            - name: HOUSEKEY_DATABASE__URLS__GATEWAY
              value: postgresql://housekey_gateway:$(GATEWAY_PASSWORD)@housekey-postgresql.housekey.svc.cluster.local/housekey?sslmode=verify-full&sslrootcert=/tls/ca.crt
            - name: NATS_GATEWAY_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-gateway-password, key: password}}
            - name: HOUSEKEY_BUS__URL
              value: tls://gateway:$(NATS_GATEWAY_PASSWORD)@housekey-nats.housekey.svc.cluster.local:4222
            - name: HOUSEKEY_CLUSTER__POD_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: metrics, containerPort: 9090}
            - {name: web, containerPort: 8080}
          resources: {"limits":{"cpu":"2","memory":"2560Mi"},"requests":{"cpu":"50m","memory":"192Mi"}}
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
            - {name: files, mountPath: /etc/housekey}
            - {name: policies, mountPath: /etc/housekey/policies}
            - {name: connectors, mountPath: /etc/housekey/connectors}
            - {name: personas, mountPath: /etc/housekey/personas}
            - {name: state, mountPath: /etc/housekey/state}
            - {name: logs, mountPath: /etc/housekey/logs}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls}
            - {name: keys, mountPath: /keys}
      volumes:
        - name: connectors
          projected:
            sources:
              - configMap: {name: housekey-connectors}
        - name: files
          projected:
            sources:
              - configMap: {name: housekey-files}
        - name: personas
          projected:
            sources:
              - configMap: {name: housekey-personas}
        - name: policies
          projected:
            sources:
              - configMap: {name: housekey-policies}
        - {name: state, emptyDir: {}}
        - {name: logs, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: housekey-gateway-tls, defaultMode: 288}}
        - {name: keys, secret: {secretName: housekey-owner-token, defaultMode: 288}}
---
# Source: housekey/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: housekey-memory
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: memory
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # A new pod migrates its schema before it is ready. If that fails, the old pods go on serving.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: memory
  template:
    metadata:
      labels:
        app.kubernetes.io/component: memory
        app.kubernetes.io/instance: housekey
        app.kubernetes.io/name: housekey
      annotations:
        housekey/settings: "9e18646ab924fa99cb7b9c6eb064869b9edb5620d13fc95d45accc93b2e5ac10"
        kubectl.kubernetes.io/default-container: memory
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      enableServiceLinks: false
      securityContext: {"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      serviceAccountName: housekey-memory
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: housekey
              app.kubernetes.io/instance: "housekey"
              app.kubernetes.io/component: memory
      containers:
        - name: memory
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          command: [housekey, serve, memory]
          env:
            - {name: HOUSEKEY_HOME, value: /etc/housekey}
            - {name: HOME, value: /tmp}
            - {name: TZ, value: "UTC"}
            - name: MEMORY_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-memory-password, key: password}}
            - name: HOUSEKEY_DATABASE__URLS__MEMORY
              value: postgresql://housekey_memory:$(MEMORY_PASSWORD)@housekey-postgresql.housekey.svc.cluster.local/housekey?sslmode=verify-full&sslrootcert=/tls/ca.crt
            - name: NATS_MEMORY_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-memory-password, key: password}}
            - name: HOUSEKEY_BUS__URL
              value: tls://memory:$(NATS_MEMORY_PASSWORD)@housekey-nats.housekey.svc.cluster.local:4222
            - name: HOUSEKEY_CLUSTER__POD_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: metrics, containerPort: 9090}
          resources: {"limits":{"cpu":"4","memory":"2Gi"},"requests":{"cpu":"100m","memory":"384Mi"}}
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
            - {name: files, mountPath: /etc/housekey}
            - {name: policies, mountPath: /etc/housekey/policies}
            - {name: connectors, mountPath: /etc/housekey/connectors}
            - {name: personas, mountPath: /etc/housekey/personas}
            - {name: state, mountPath: /etc/housekey/state}
            - {name: logs, mountPath: /etc/housekey/logs}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls}
      volumes:
        - name: connectors
          projected:
            sources:
              - configMap: {name: housekey-connectors}
        - name: files
          projected:
            sources:
              - configMap: {name: housekey-files}
        - name: personas
          projected:
            sources:
              - configMap: {name: housekey-personas}
        - name: policies
          projected:
            sources:
              - configMap: {name: housekey-policies}
        - {name: state, emptyDir: {}}
        - {name: logs, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: housekey-memory-tls, defaultMode: 288}}
---
# Source: housekey/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: housekey-scheduler
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # A new pod migrates its schema before it is ready. If that fails, the old pods go on serving.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/instance: housekey
        app.kubernetes.io/name: housekey
      annotations:
        housekey/settings: "9e18646ab924fa99cb7b9c6eb064869b9edb5620d13fc95d45accc93b2e5ac10"
        kubectl.kubernetes.io/default-container: scheduler
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      enableServiceLinks: false
      securityContext: {"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      serviceAccountName: housekey-scheduler
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: housekey
              app.kubernetes.io/instance: "housekey"
              app.kubernetes.io/component: scheduler
      containers:
        - name: scheduler
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          command: [housekey, serve, scheduler]
          env:
            - {name: HOUSEKEY_HOME, value: /etc/housekey}
            - {name: HOME, value: /tmp}
            - {name: TZ, value: "UTC"}
            - name: SCHEDULER_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-scheduler-password, key: password}}
            - name: HOUSEKEY_DATABASE__URLS__SCHEDULER
              value: postgresql://housekey_scheduler:$(SCHEDULER_PASSWORD)@housekey-postgresql.housekey.svc.cluster.local/housekey?sslmode=verify-full&sslrootcert=/tls/ca.crt
            - name: NATS_SCHEDULER_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-scheduler-password, key: password}}
            - name: HOUSEKEY_BUS__URL
              value: tls://scheduler:$(NATS_SCHEDULER_PASSWORD)@housekey-nats.housekey.svc.cluster.local:4222
            - name: HOUSEKEY_CLUSTER__POD_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: metrics, containerPort: 9090}
          resources: {"limits":{"cpu":"2","memory":"512Mi"},"requests":{"cpu":"25m","memory":"192Mi"}}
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
            - {name: files, mountPath: /etc/housekey}
            - {name: policies, mountPath: /etc/housekey/policies}
            - {name: connectors, mountPath: /etc/housekey/connectors}
            - {name: personas, mountPath: /etc/housekey/personas}
            - {name: state, mountPath: /etc/housekey/state}
            - {name: logs, mountPath: /etc/housekey/logs}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls}
      volumes:
        - name: connectors
          projected:
            sources:
              - configMap: {name: housekey-connectors}
        - name: files
          projected:
            sources:
              - configMap: {name: housekey-files}
        - name: personas
          projected:
            sources:
              - configMap: {name: housekey-personas}
        - name: policies
          projected:
            sources:
              - configMap: {name: housekey-policies}
        - {name: state, emptyDir: {}}
        - {name: logs, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: housekey-scheduler-tls, defaultMode: 288}}
---
# Source: housekey/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: housekey-sentinel
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: sentinel
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # A new pod migrates its schema before it is ready. If that fails, the old pods go on serving.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: sentinel
  template:
    metadata:
      labels:
        app.kubernetes.io/component: sentinel
        app.kubernetes.io/instance: housekey
        app.kubernetes.io/name: housekey
      annotations:
        housekey/settings: "9e18646ab924fa99cb7b9c6eb064869b9edb5620d13fc95d45accc93b2e5ac10"
        kubectl.kubernetes.io/default-container: sentinel
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      enableServiceLinks: false
      securityContext: {"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      serviceAccountName: housekey-sentinel
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: housekey
              app.kubernetes.io/instance: "housekey"
              app.kubernetes.io/component: sentinel
      initContainers:
        # A sidecar, so that it starts before Sentinel and stops after it. It listens on a Unix socket only.
        # `housekey serve` gives it the same GOGC and GOMEMLIMIT as on one machine.
        - name: opa
          restartPolicy: Always
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          command: [housekey, serve, opa]
          env:
            - {name: HOUSEKEY_HOME, value: /etc/housekey}
            - {name: HOME, value: /tmp}
            - {name: TZ, value: "UTC"}
          resources: {"limits":{"cpu":"2","memory":"384Mi"},"requests":{"cpu":"25m","memory":"64Mi"}}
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
            - {name: files, mountPath: /etc/housekey}
            - {name: policies, mountPath: /etc/housekey/policies}
            - {name: connectors, mountPath: /etc/housekey/connectors}
            - {name: personas, mountPath: /etc/housekey/personas}
            - {name: state, mountPath: /etc/housekey/state}
            - {name: logs, mountPath: /etc/housekey/logs}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: sentinel
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          command: [housekey, serve, sentinel]
          env:
            - {name: HOUSEKEY_HOME, value: /etc/housekey}
            - {name: HOME, value: /tmp}
            - {name: TZ, value: "UTC"}
            - name: SENTINEL_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-sentinel-password, key: password}}
            - name: HOUSEKEY_DATABASE__URLS__SENTINEL
              value: postgresql://housekey_sentinel:$(SENTINEL_PASSWORD)@housekey-postgresql.housekey.svc.cluster.local/housekey?sslmode=verify-full&sslrootcert=/tls/ca.crt
            - name: NATS_SENTINEL_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-sentinel-password, key: password}}
            - name: HOUSEKEY_BUS__URL
              value: tls://sentinel:$(NATS_SENTINEL_PASSWORD)@housekey-nats.housekey.svc.cluster.local:4222
            - name: HOUSEKEY_CLUSTER__POD_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: metrics, containerPort: 9090}
          resources: {"limits":{"cpu":"2","memory":"1Gi"},"requests":{"cpu":"100m","memory":"192Mi"}}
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
            - {name: files, mountPath: /etc/housekey}
            - {name: policies, mountPath: /etc/housekey/policies}
            - {name: connectors, mountPath: /etc/housekey/connectors}
            - {name: personas, mountPath: /etc/housekey/personas}
            - {name: state, mountPath: /etc/housekey/state}
            - {name: logs, mountPath: /etc/housekey/logs}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls}
            - {name: keys, mountPath: /keys}
      volumes:
        - name: connectors
          projected:
            sources:
              - configMap: {name: housekey-connectors}
        - name: files
          projected:
            sources:
              - configMap: {name: housekey-files}
        - name: personas
          projected:
            sources:
              - configMap: {name: housekey-personas}
        - name: policies
          projected:
            sources:
              - configMap: {name: housekey-policies}
        - {name: state, emptyDir: {}}
        - {name: logs, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: housekey-sentinel-tls, defaultMode: 288}}
        - {name: keys, secret: {secretName: housekey-audit-key, defaultMode: 288}}
---
# Source: housekey/templates/servers.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: housekey-postgresql
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: postgresql
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  serviceName: housekey-postgresql
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: postgresql
  template:
    metadata:
      labels:
        app.kubernetes.io/component: postgresql
        app.kubernetes.io/instance: housekey
        app.kubernetes.io/name: housekey
      annotations: {}
    spec:
      enableServiceLinks: false
      securityContext: {"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      automountServiceAccountToken: false
      containers:
        - name: postgresql
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          command: [sh, /config/postgresql.sh]
          env:
            - {name: MAX_CONNECTIONS, value: "300"}
            - name: AGENT_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-agent-password, key: password}}
            - name: AUTHD_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-authd-password, key: password}}
            - name: GATEWAY_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-gateway-password, key: password}}
            - name: MEMORY_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-memory-password, key: password}}
            - name: SCHEDULER_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-scheduler-password, key: password}}
            - name: SENTINEL_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-sentinel-password, key: password}}
          resources: {"limits":{"cpu":"4","memory":"2Gi"},"requests":{"cpu":"100m","memory":"512Mi"}}
          livenessProbe:
            tcpSocket: {port: 5432}
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 6
          readinessProbe:
            tcpSocket: {port: 5432}
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 3
          startupProbe:
            tcpSocket: {port: 5432}
            timeoutSeconds: 5
            periodSeconds: 1
            failureThreshold: 3600
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config}
            - {name: tls, mountPath: /tls}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: housekey-postgresql}}
        - {name: tls, secret: {secretName: housekey-postgresql-tls, defaultMode: 288}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: "20Gi"}}
---
# Source: housekey/templates/servers.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: housekey-nats
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: nats
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
spec:
  serviceName: housekey-nats
  selector:
    matchLabels:
      app.kubernetes.io/name: housekey
      app.kubernetes.io/instance: "housekey"
      app.kubernetes.io/component: nats
  template:
    metadata:
      labels:
        app.kubernetes.io/component: nats
        app.kubernetes.io/instance: housekey
        app.kubernetes.io/name: housekey
      annotations: {"housekey/config":"faf507dfba06089a87e116148e5aaf8e48952638b0a3090b9f9148bc6549b278"}
    spec:
      enableServiceLinks: false
      securityContext: {"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          command: [sh, /config/nats.sh]
          env:
            - name: NATS_AGENT_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-agent-password, key: password}}
            - name: NATS_AUTHD_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-authd-password, key: password}}
            - name: NATS_GATEWAY_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-gateway-password, key: password}}
            - name: NATS_MEMORY_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-memory-password, key: password}}
            - name: NATS_SCHEDULER_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-scheduler-password, key: password}}
            - name: NATS_SENTINEL_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-sentinel-password, key: password}}
            - name: NATS_TOOLBOX_PASSWORD
              valueFrom: {secretKeyRef: {name: housekey-nats-toolbox-password, key: password}}
          resources: {"limits":{"cpu":"2","memory":"512Mi"},"requests":{"cpu":"25m","memory":"64Mi"}}
          livenessProbe:
            httpGet: {path: /healthz, port: 8222}
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /healthz, port: 8222}
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 3
          startupProbe:
            httpGet: {path: /healthz, port: 8222}
            timeoutSeconds: 5
            periodSeconds: 1
            failureThreshold: 3600
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config}
            - {name: tls, mountPath: /tls}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: housekey-nats}}
        - {name: tls, secret: {secretName: housekey-nats-tls, defaultMode: 288}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: "2Gi"}}
---
# Source: housekey/templates/keys.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: housekey-keys
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: keys
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
# Source: housekey/templates/keys.yaml
# The release's own ConfigMap changes only after the check.
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-next-files
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: next-files
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  housekey.toml: |
    [audit]
      key_file = "/keys/key"
  
    [bus]
      ca_file = "/tls/ca.crt"
  
    [cluster]
      drain_seconds = 20.0
      host = "housekey-{service}.housekey.svc.cluster.local"
      keep_workspaces = "30d"
      sandbox_templates = "/sandbox"
      tls_folder = "/tls"
      warm_pods = "2"
  
    [grpc]
      certificate_file = "/tls/tls.crt"
      key_file = "/tls/tls.key"
      listen = "[::]:7443"
      owner_token_file = "/keys/token"
  
    [sandbox]
      backend = "auto"
      concurrent_runs = 50
  
    [telemetry]
      listen = "[::]:9090"
      log_format = "json"
  
    [vault]
      key_file = "/keys/key"
  
    [web]
      address = "0.0.0.0"
      port = 8080.0
---
# Source: housekey/templates/keys.yaml
# The release's own ConfigMap changes only after the check.
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-next-policies
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: next-policies
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {}
---
# Source: housekey/templates/keys.yaml
# The release's own ConfigMap changes only after the check.
apiVersion: v1
kind: ConfigMap
metadata:
  name: housekey-next-connectors
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: next-connectors
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {}
---
# Source: housekey/templates/keys.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: housekey-keys
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: keys
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, patch]
    resourceNames: ["housekey-agent-tls","housekey-authd-tls","housekey-gateway-tls","housekey-memory-tls","housekey-nats-tls","housekey-postgresql-tls","housekey-scheduler-tls","housekey-sentinel-tls","housekey-ca"]
---
# Source: housekey/templates/keys.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: housekey-keys
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: keys
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: housekey-keys}
subjects:
  - {kind: ServiceAccount, name: housekey-keys, namespace: "housekey"}
---
# Source: housekey/templates/keys.yaml
# Makes those of the release's Secrets that are missing, and checks the settings and the policy.
apiVersion: batch/v1
kind: Job
metadata:
  name: housekey-keys
  namespace: "housekey"
  labels:
    app.kubernetes.io/component: keys
    app.kubernetes.io/instance: housekey
    app.kubernetes.io/name: housekey
    app.kubernetes.io/version: 0.1.0
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {containerName: check, operator: In, values: [1]}}
  ttlSecondsAfterFinished: 120
  template:
    metadata:
      labels:
        app.kubernetes.io/component: keys
        app.kubernetes.io/instance: housekey
        app.kubernetes.io/name: housekey
      annotations: {}
    spec:
      enableServiceLinks: false
      securityContext: {"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      serviceAccountName: housekey-keys
      restartPolicy: Never
      containers:
        - name: keys
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          resources: {requests: {cpu: 10m, memory: 128Mi}, limits: {cpu: "2", memory: 512Mi}}
          command: [python3, -m, housekey.operations.supervisor.cluster_keys]
          args:
            - |
              {
                "authority": "housekey-ca",
                "certificates": {
                  "housekey-agent-tls": [
                    "housekey-agent.housekey.svc.cluster.local"
                  ],
                  "housekey-authd-tls": [
                    "housekey-authd.housekey.svc.cluster.local"
                  ],
                  "housekey-gateway-tls": [
                    "housekey-gateway.housekey.svc.cluster.local",
                    "housekey-gateway.housekey.svc",
                    "housekey-gateway.housekey",
                    "housekey-gateway",
                    "localhost",
                    "127.0.0.1"
                  ],
                  "housekey-memory-tls": [
                    "housekey-memory.housekey.svc.cluster.local"
                  ],
                  "housekey-nats-tls": [
                    "housekey-nats.housekey.svc.cluster.local"
                  ],
                  "housekey-postgresql-tls": [
                    "housekey-postgresql.housekey.svc.cluster.local"
                  ],
                  "housekey-scheduler-tls": [
                    "housekey-scheduler.housekey.svc.cluster.local"
                  ],
                  "housekey-sentinel-tls": [
                    "housekey-sentinel.housekey.svc.cluster.local"
                  ]
                },
                "keys": {
                  "housekey-agent-password": "password",
                  "housekey-audit-key": "audit",
                  "housekey-authd-password": "password",
                  "housekey-gateway-password": "password",
                  "housekey-memory-password": "password",
                  "housekey-nats-agent-password": "password",
                  "housekey-nats-authd-password": "password",
                  "housekey-nats-gateway-password": "password",
                  "housekey-nats-memory-password": "password",
                  "housekey-nats-scheduler-password": "password",
                  "housekey-nats-sentinel-password": "password",
                  "housekey-nats-toolbox-password": "password",
                  "housekey-owner-token": "token",
                  "housekey-scheduler-password": "password",
                  "housekey-sentinel-password": "password",
                  "housekey-vault-key": "vault"
                },
                "labels": {
                  "app.kubernetes.io/component": "keys",
                  "app.kubernetes.io/instance": "housekey",
                  "app.kubernetes.io/name": "housekey"
                },
                "namespace": "housekey"
              }
        - name: check
          image: "housekey:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          resources: {requests: {cpu: 10m, memory: 128Mi}, limits: {cpu: "2", memory: 512Mi}}
          command: [python3, -m, housekey.operations.supervisor.cluster_check, /etc/housekey]
          env:
            - {name: HOUSEKEY_HOME, value: /etc/housekey}
            - {name: HOME, value: /tmp}
            - {name: TZ, value: "UTC"}
          volumeMounts:
            - {name: files, mountPath: /etc/housekey}
            - {name: policies, mountPath: /etc/housekey/policies}
            - {name: connectors, mountPath: /etc/housekey/connectors}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: files
          projected:
            sources:
              - configMap: {name: housekey-next-files}
        - name: policies
          projected:
            sources:
              - configMap: {name: housekey-next-policies}
        - name: connectors
          projected:
            sources:
              - configMap: {name: housekey-next-connectors}

