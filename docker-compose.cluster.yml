# Watches a real cluster in place of the recording:
#
#   export KUBECONFIG_TEXT="$(kubectl config view --minify --flatten)"
#   export PODWIRE_WEB_TOKEN="$(openssl rand -hex 24)"
#   docker compose -f docker-compose.yml -f docker-compose.cluster.yml up
#
# A project of its own, so that the recording's runs stay out of its Kafka.
name: podwire-cluster

services:
  watcher:
    command: [watcher, --kubeconfig, /run/secrets/kubeconfig]
    # The kubeconfig of kind or k3d names 127.0.0.1, which only the host's network reaches.
    network_mode: host
    environment:
      PODWIRE_BROKERS: 127.0.0.1:9092
    secrets: [kubeconfig]
    read_only: false  # Compose copies the secret into the container.

  web:
    environment:
      PODWIRE_WEB_BEHIND_PROXY: "false"
      PODWIRE_WEB_TOKEN: ${PODWIRE_WEB_TOKEN:?choose a token for the page}

# Text and not a mounted file: the image's user could read neither your kubeconfig, nor the
# certificates that it names.
secrets:
  kubeconfig:
    environment: KUBECONFIG_TEXT
