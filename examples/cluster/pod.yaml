# The first container is the worker. swarm sets its image and its command, and adds the settings
# of the restricted Pod Security level.
spec:
  nodeSelector:
    kubernetes.io/os: linux
  containers:
    - name: worker
      resources:
        requests: { cpu: "2", memory: 4Gi }
        limits: { memory: 8Gi }
      volumeMounts:
        - { name: cache, mountPath: /swarm/cache }
  volumes:
    # With a claim that many pods can write, each pod needs only the commits that are new:
    #   persistentVolumeClaim: { claimName: swarm-cache }
    - { name: cache, emptyDir: {} }
