# A Job that needs 128 MiB and may have 32, so that there is a real failure to look at.
apiVersion: batch/v1
kind: Job
metadata:
  name: hungry
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [dd, if=/dev/zero, of=/dev/null, bs=128M, count=1]
          resources:
            limits: {memory: 32Mi}
