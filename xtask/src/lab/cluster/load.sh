#!/bin/sh
# Copies the image $1 from the lab's Docker to the cluster's node.
docker save "$1" | ctr --address "${0%/*}/containerd.sock" --namespace k8s.io images import --no-unpack -
