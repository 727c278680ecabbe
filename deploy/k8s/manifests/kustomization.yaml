# The chart with its default values, for `kubectl apply -k`. scripts/generate-manifests writes housekey.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, housekey.yaml]
configurations: [image-fields.yaml]
# images:
#   - {name: housekey, newName: registry.example/housekey, newTag: 0.1.0}
