apiVersion: v2
name: skeg
description: Keeps the images of Kubernetes workloads and Helm releases up to date. Takes Keel's values.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [continuous-delivery, images, helm, keel]
sources: [https://github.com/skeg-sh/skeg]
