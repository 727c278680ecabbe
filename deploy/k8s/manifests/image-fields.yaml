# So that `images:` also sets the sandboxes' image.
images:
  - {kind: ConfigMap, path: data/image}
