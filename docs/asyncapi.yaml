# Generated from schemas/topics.py by `python -m scripts.generate`.
asyncapi: 3.0.0
info:
  title: podwire
  version: 0.1.0
  description: 'Workflow status, derived from what happens to Kubernetes pods. Read with isolation.level=read_committed.
    Topic names, partitions and retention are the defaults. A value is in Avro''s single-object encoding,
    unless the site has a schema registry or has chosen JSON: its content-type header says which. subscribing.md
    has the details.'
defaultContentType: application/avro
servers:
  kafka:
    host: '{broker}'
    protocol: kafka
    variables:
      broker:
        default: localhost:9092
channels:
  pod-events:
    address: podwire.pod-events
    description: 'PodChange: A pod appeared, changed or went away. OwnerChange: An object that owns pods
      appeared, changed or went away. PodWarning: A Warning Event about a watched pod. Repeats of one
      reason and message are left out. Gap: Changes may have been missed. It is put on every partition,
      before the differences found. Tick: The watcher is healthy and caught up. It is put on every partition,
      and fires timers.'
    bindings:
      kafka:
        partitions: 6
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 604800000
        bindingVersion: 0.5.0
    messages:
      pod-events:
        headers:
          type: object
          required:
          - ce_specversion
          - ce_id
          - ce_source
          - ce_type
          - content-type
          properties:
            ce_specversion:
              type: string
              const: '1.0'
            ce_id:
              type: string
              description: Equal content gives an equal id.
            ce_source:
              type: string
              description: /podwire/CLUSTER
            ce_type:
              type: string
              enum:
              - dev.podwire.PodChange
              - dev.podwire.OwnerChange
              - dev.podwire.PodWarning
              - dev.podwire.Gap
              - dev.podwire.Tick
            content-type:
              type: string
              enum:
              - application/avro
              - application/vnd.confluent.avro
        payload:
          schemaFormat: application/vnd.apache.avro+json;version=1.9.0
          schema:
            $ref: ../schemas/avro/pod-events.avsc
        bindings:
          kafka:
            key:
              type: string
              description: cluster/namespace/engine/run, in UTF-8. A record about no run has another key.
            bindingVersion: 0.5.0
  stage-status:
    address: podwire.stage-status
    description: A stage attempt, which is one pod, changed its phase, its reason or its outputs.
    bindings:
      kafka:
        partitions: 6
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 604800000
        bindingVersion: 0.5.0
    messages:
      stage-status:
        headers:
          type: object
          required:
          - ce_specversion
          - ce_id
          - ce_source
          - ce_type
          - content-type
          properties:
            ce_specversion:
              type: string
              const: '1.0'
            ce_id:
              type: string
              description: Equal content gives an equal id.
            ce_source:
              type: string
              description: /podwire/CLUSTER
            ce_type:
              type: string
              enum:
              - dev.podwire.StageStatus
            content-type:
              type: string
              enum:
              - application/avro
              - application/vnd.confluent.avro
              - application/json
        payload:
          schemaFormat: application/vnd.apache.avro+json;version=1.9.0
          schema:
            $ref: ../schemas/avro/stage-status.avsc
        bindings:
          kafka:
            key:
              type: string
              description: cluster/namespace/engine/run, in UTF-8.
            bindingVersion: 0.5.0
  workflow-status:
    address: podwire.workflow-status
    description: A run changed. Its ending is the last record of its epoch.
    bindings:
      kafka:
        partitions: 6
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 604800000
        bindingVersion: 0.5.0
    messages:
      workflow-status:
        headers:
          type: object
          required:
          - ce_specversion
          - ce_id
          - ce_source
          - ce_type
          - content-type
          properties:
            ce_specversion:
              type: string
              const: '1.0'
            ce_id:
              type: string
              description: Equal content gives an equal id.
            ce_source:
              type: string
              description: /podwire/CLUSTER
            ce_type:
              type: string
              enum:
              - dev.podwire.WorkflowStatus
            content-type:
              type: string
              enum:
              - application/avro
              - application/vnd.confluent.avro
              - application/json
        payload:
          schemaFormat: application/vnd.apache.avro+json;version=1.9.0
          schema:
            $ref: ../schemas/avro/workflow-status.avsc
        bindings:
          kafka:
            key:
              type: string
              description: cluster/namespace/engine/run, in UTF-8.
            bindingVersion: 0.5.0
  completions:
    address: podwire.completions
    description: A stage's deciding containers have exited, whether or not its pod is still running.
    bindings:
      kafka:
        partitions: 6
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 604800000
        bindingVersion: 0.5.0
    messages:
      completions:
        headers:
          type: object
          required:
          - ce_specversion
          - ce_id
          - ce_source
          - ce_type
          - content-type
          properties:
            ce_specversion:
              type: string
              const: '1.0'
            ce_id:
              type: string
              description: Equal content gives an equal id.
            ce_source:
              type: string
              description: /podwire/CLUSTER
            ce_type:
              type: string
              enum:
              - dev.podwire.Completion
            content-type:
              type: string
              enum:
              - application/avro
              - application/vnd.confluent.avro
              - application/json
        payload:
          schemaFormat: application/vnd.apache.avro+json;version=1.9.0
          schema:
            $ref: ../schemas/avro/completions.avsc
        bindings:
          kafka:
            key:
              type: string
              description: cluster/namespace/engine/run, in UTF-8.
            bindingVersion: 0.5.0
  failures:
    address: podwire.failures
    description: A stage attempt failed, got stuck or vanished.
    bindings:
      kafka:
        partitions: 6
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 604800000
        bindingVersion: 0.5.0
    messages:
      failures:
        headers:
          type: object
          required:
          - ce_specversion
          - ce_id
          - ce_source
          - ce_type
          - content-type
          properties:
            ce_specversion:
              type: string
              const: '1.0'
            ce_id:
              type: string
              description: Equal content gives an equal id.
            ce_source:
              type: string
              description: /podwire/CLUSTER
            ce_type:
              type: string
              enum:
              - dev.podwire.StageFailure
            content-type:
              type: string
              enum:
              - application/avro
              - application/vnd.confluent.avro
              - application/json
        payload:
          schemaFormat: application/vnd.apache.avro+json;version=1.9.0
          schema:
            $ref: ../schemas/avro/failures.avsc
        bindings:
          kafka:
            key:
              type: string
              description: cluster/namespace/engine/run, in UTF-8.
            bindingVersion: 0.5.0
  cleanups:
    address: podwire.cleanups
    description: A pod qualifies for deletion, or something was done about one.
    bindings:
      kafka:
        partitions: 6
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 604800000
        bindingVersion: 0.5.0
    messages:
      cleanups:
        headers:
          type: object
          required:
          - ce_specversion
          - ce_id
          - ce_source
          - ce_type
          - content-type
          properties:
            ce_specversion:
              type: string
              const: '1.0'
            ce_id:
              type: string
              description: Equal content gives an equal id.
            ce_source:
              type: string
              description: /podwire/CLUSTER
            ce_type:
              type: string
              enum:
              - dev.podwire.Cleanup
            content-type:
              type: string
              enum:
              - application/avro
              - application/vnd.confluent.avro
              - application/json
        payload:
          schemaFormat: application/vnd.apache.avro+json;version=1.9.0
          schema:
            $ref: ../schemas/avro/cleanups.avsc
        bindings:
          kafka:
            key:
              type: string
              description: cluster/namespace/engine/run, in UTF-8.
            bindingVersion: 0.5.0
  dead-letters:
    address: podwire.dead-letters
    description: Something that podwire could not process, kept whole.
    bindings:
      kafka:
        partitions: 6
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 604800000
        bindingVersion: 0.5.0
    messages:
      dead-letters:
        headers:
          type: object
          required:
          - ce_specversion
          - ce_id
          - ce_source
          - ce_type
          - content-type
          properties:
            ce_specversion:
              type: string
              const: '1.0'
            ce_id:
              type: string
              description: Equal content gives an equal id.
            ce_source:
              type: string
              description: /podwire/CLUSTER
            ce_type:
              type: string
              enum:
              - dev.podwire.DeadLetter
            content-type:
              type: string
              enum:
              - application/avro
              - application/vnd.confluent.avro
        payload:
          schemaFormat: application/vnd.apache.avro+json;version=1.9.0
          schema:
            $ref: ../schemas/avro/dead-letters.avsc
        bindings:
          kafka:
            key:
              type: string
              description: cluster/namespace/engine/run, in UTF-8. A record about no run has another key.
            bindingVersion: 0.5.0
operations:
  send-pod-events:
    action: send
    channel:
      $ref: '#/channels/pod-events'
  send-stage-status:
    action: send
    channel:
      $ref: '#/channels/stage-status'
  send-workflow-status:
    action: send
    channel:
      $ref: '#/channels/workflow-status'
  send-completions:
    action: send
    channel:
      $ref: '#/channels/completions'
  send-failures:
    action: send
    channel:
      $ref: '#/channels/failures'
  send-cleanups:
    action: send
    channel:
      $ref: '#/channels/cleanups'
  send-dead-letters:
    action: send
    channel:
      $ref: '#/channels/dead-letters'
