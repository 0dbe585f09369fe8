# Twenty indexes, four at a time. The run succeeds if at least 18 of them do.
apiVersion: podwire.dev/v1alpha1
kind: PodRun
metadata:
  generateName: resize-
spec:
  inputs:
    width: "640"
  stages:
    - name: work
      array: {size: 20, parallelism: 4, minSuccessRatio: 0.9}
      maxAttempts: 3
      retry: {memoryFactor: 2}
      resources:
        requests: {cpu: 100m, memory: 64Mi}
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [echo, "picture {{.index}} to {{.inputs.width}} pixels"]
