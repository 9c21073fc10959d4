# One run. Fill in the image and the flags, then: kubectl apply -f job.yaml (Kubernetes 1.31 or later)
apiVersion: batch/v1
kind: Job
metadata:
  name: lfd-hopper
spec:
  backoffLimit: 4  # counts only bugs, storage outages and running out of memory
  # A replacement waits for the old pod's last commit, so that it does not take the run over early.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore  # preempted, drained or evicted
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      - action: Ignore  # stopped by a signal or notice, with its state committed
        onExitCodes: {containerName: lfd, operator: In, values: [75]}
      - action: FailJob  # bad settings, damage, another writer, divergence: a retry cannot help
        onExitCodes: {containerName: lfd, operator: In, values: [2, 65, 69, 70]}
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30
      containers:
        - name: lfd
          image: REGISTRY/lfd:TAG
          args:
            - train
            - --algo=td3
            - --env=Hopper-v5
            - --save_dir=s3://BUCKET/runs/hopper
            - --threads=2
          envFrom:
            - secretRef: {name: lfd-bucket, optional: true}  # the bucket's keys, without a workload identity
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
