"""The peer: the official client's Watch, doing nothing with each pod."""

import sys

from kubernetes import client, config, watch

kubeconfig, namespace = sys.argv[1:]
config.load_kube_config(kubeconfig)
pods = client.CoreV1Api()
version = pods.list_namespaced_pod(namespace).metadata.resource_version
print("ready", flush=True)
for event in watch.Watch().stream(pods.list_namespaced_pod, namespace, resource_version=version):
    if event["type"] == "DELETED" and event["object"].metadata.name == "last":
        print("done", flush=True)
