# poold as a sidecar that takes tensors through shared memory. Needs Kubernetes 1.29.
# Put your own build in both `image` fields; `poolctl load` stands in for your program.
apiVersion: v1
kind: Pod
metadata:
  name: poold-sidecar
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    # The sockets are for their owner, so both containers run as one user.
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  volumes:
    # Holds only the sockets. The memory itself is passed as a descriptor, not through /dev/shm.
    - name: sockets
      emptyDir: {}
  initContainers:
    # As an init container that keeps running, poold starts before the program and stops after it.
    - name: poold
      restartPolicy: Always
      image: poold:0.1.0
      args:
        - --listen=unix:/run/poold/grpc.sock
        - --shm-socket=/run/poold/shm.sock
        # Shared pages count toward the container that touches them first, which may be this one.
        - --shm-max-size=256MiB
        - --health-listen=0.0.0.0:50052
        - --drain-delay=0s
      startupProbe:
        grpc: {port: 50052, service: poold.v1.PoolingService}
        periodSeconds: 1
        failureThreshold: 30
      resources:
        limits: {cpu: 1, memory: 1Gi}
      volumeMounts:
        - {name: sockets, mountPath: /run/poold}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
  containers:
    - name: app
      image: poold:0.1.0
      command: [/usr/bin/poolctl]
      args:
        - load
        - --server=unix:/run/poold/grpc.sock
        - --shm-socket=/run/poold/shm.sock
        - --shape=1,64,112,112
        - --layout=NCHW
        - --kernel=3
        - --strides=2
        - --duration=2s
        - --max-error-rate=0
      resources:
        limits: {cpu: 1, memory: 512Mi}
      volumeMounts:
        - {name: sockets, mountPath: /run/poold}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
