"""A peer: the official client's Watch, doing nothing with each pod."""

import sys

from kubernetes import client, config, watch

config.load_kube_config(sys.argv[1])
list_pods = client.CoreV1Api().list_pod_for_all_namespaces
version = list_pods().metadata.resource_version
print("ready", flush=True)
for event in watch.Watch().stream(list_pods, resource_version=version):
    if event["type"] == "DELETED" and event["object"].metadata.name.endswith("999"):
        print(event["object"].metadata.name, flush=True)
