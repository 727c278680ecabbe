#!/usr/bin/env bash
# Build the checkout's images in $DOCKER_HOST as localhost/{housekey,sandbox,browser}:test, and load them into
# the cluster if that is up. Needs base-image.sh.
set -euo pipefail
cd "$(dirname "$0")/../.."
for target in sandbox housekey browser; do
  docker build --quiet --network host --target $target --build-arg BASE_IMAGE=localhost/python:3.13 \
    -f deploy/docker/housekey.Dockerfile -t localhost/$target:test .
done
if tests/testbed/kube-up.sh run true 2>/dev/null; then
  docker save localhost/{housekey,sandbox,browser}:test | tests/testbed/kube-up.sh run ctr images import -
fi
