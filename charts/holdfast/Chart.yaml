apiVersion: v2
name: holdfast
description: Kubernetes controllers that never remove what is in use, and always say why
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">= 1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
