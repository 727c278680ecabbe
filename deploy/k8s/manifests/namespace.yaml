apiVersion: v1
kind: Namespace
metadata:
  name: housekey
  labels:
    pod-security.kubernetes.io/enforce: restricted
