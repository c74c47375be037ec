#!/bin/sh
# Builds the image, loads it into a kind cluster, and installs or upgrades the chart there.
# KIND_CLUSTER_NAME names the cluster, which is made if need be. Arguments go to helm.
set -eu
root=$(dirname "$0")/..
cluster=${KIND_CLUSTER_NAME:-holdfast}
context=kind-$cluster

for program in docker kind kubectl helm; do
    command -v "$program" > /dev/null || { echo "install $program first" >&2; exit 1; }
done

docker build --tag holdfast:kind "$root"
# The tag follows the content, so that a new build replaces the Pods.
id=$(docker image inspect --format '{{.Id}}' holdfast:kind)
tag=kind-$(printf %.12s "${id#sha256:}")
docker tag holdfast:kind "holdfast:$tag"

if kind get clusters | grep -qxF "$cluster"; then
    kind export kubeconfig --name "$cluster"
else
    kind create cluster --name "$cluster" --wait 2m
fi
kind load docker-image "holdfast:$tag" --name "$cluster"

kubectl --context "$context" apply --filename - <<END
apiVersion: v1
kind: Namespace
metadata:
  name: holdfast
  labels: {pod-security.kubernetes.io/enforce: restricted}
END
helm upgrade --install holdfast "$root/charts/holdfast" --kube-context "$context" \
    --namespace holdfast --reset-then-reuse-values --wait \
    --set "image.repository=holdfast,image.tag=$tag,image.pullPolicy=Never" "$@"
