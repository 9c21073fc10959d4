# A sweep, one pod a run. Fill in the image, the sweep and completions (Kubernetes 1.33 or later).
apiVersion: v1
kind: ConfigMap
metadata:
  name: lfd-sweep
data:
  sweep.yaml: |
    root: s3://BUCKET/sweeps/hopper
    cpus: 1
    base: {env: Hopper-v5}
    grid: {algo: [td3, sac], seed: [0, 1, 2]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: lfd-sweep
spec:
  completionMode: Indexed
  completions: 6  # lfd sweep sweep.yaml --list | wc -l
  parallelism: 6
  backoffLimitPerIndex: 4  # so one failed run does not stop the rest
  # A replacement waits for the old pod's last commit, so that it does not take the run over early.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore  # preempted, drained or evicted
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      - action: Ignore  # stopped by a signal or notice, with its state committed
        onExitCodes: {containerName: lfd, operator: In, values: [75]}
      - action: FailIndex  # bad settings, damage, another writer, divergence: a retry cannot help
        onExitCodes: {containerName: lfd, operator: In, values: [2, 65, 69, 70]}
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30
      containers:
        - name: lfd
          image: REGISTRY/lfd:TAG
          args:
            - sweep
            - /etc/lfd/sweep.yaml
            - --index=$(JOB_COMPLETION_INDEX)
          envFrom:
            - secretRef: {name: lfd-bucket, optional: true}  # the bucket's keys, without a workload identity
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: sweep, mountPath: /etc/lfd}
      volumes:
        - name: sweep
          configMap: {name: lfd-sweep}
