apiVersion: v2
name: podwire
description: Trustworthy workflow status from what happens to Kubernetes pods
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [workflows, batch, kafka]
