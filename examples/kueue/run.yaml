apiVersion: podwire.dev/v1alpha1
kind: PodRun
metadata:
  name: resize
  labels: {kueue.x-k8s.io/queue-name: team-a}
spec:
  stages:
    - name: work
      array: {size: 8, parallelism: 4}
      resources: {requests: {cpu: 250m, memory: 64Mi}}
      template:
        spec:
          containers:
            - name: main
              image: busybox
              command: [sh, -c, "trap 'exit 143' TERM; echo part {{.index}}; sleep 10 & wait"]
