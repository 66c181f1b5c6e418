# Runs one job to its end. The namespace needs the Secret "train-tls" and the volume claim "train" first.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: train, namespace: tryst}
spec:
  runPolicy:
    cleanPodPolicy: Running # The ps and the workers never end by themselves.
  tfReplicaSpecs:
    PS: &servers
      replicas: 2
      restartPolicy: ExitCode # A pod that a signal has ended is made again. Any other failure fails the TFJob.
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: &pod_security
            runAsNonRoot: true
            fsGroup: 10000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: tensorflow # Only a container of this name gets TF_CONFIG.
              image: tryst # Where you have pushed the image of deploy/Dockerfile.
              args:
                - worker
                - --allow-path=/usr/share/datasets
                - --tls-cert=/etc/tryst/{task}.pem
                - --tls-key=/etc/tryst/{task}.key
                - --tls-ca=/etc/tryst/ca.pem
              resources: &resources
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext: &security
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - &tls_mount {name: tls, mountPath: /etc/tryst}
          volumes:
            - &tls_volume {name: tls, secret: {secretName: train-tls, defaultMode: 0440}}

    Worker: *servers

    # The TFJob ends as its chief does. A chief that starts again resumes from the last checkpoint.
    Chief:
      replicas: 1
      restartPolicy: ExitCode
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *pod_security
          containers:
            - name: tensorflow
              image: tryst
              command:
                - bash
                - -c
                - |
                  set -eu
                  trap 'exit 143' TERM
                  tls=(--tls-cert=/etc/tryst/master.pem --tls-key=/etc/tryst/master.key --tls-ca=/etc/tryst/ca.pem)
                  client=(--target=localhost:2222 "${tls[@]}")
                  tryst worker --allow-path=/usr/share/datasets --allow-path=/var/lib/tryst "${tls[@]}" &
                  {
                    until (: </dev/tcp/localhost/2222) 2>/dev/null; do sleep 0.1; done
                    id=$(tryst submit "$@" --checkpoint=/var/lib/tryst/checkpoints --retries=50 "${client[@]}")
                    tryst wait "$id" "${client[@]}"
                  } &
                  wait -n # Ends with the status of the job, or of the server if that ends first.
                - chief
              args: # Those of `tryst submit`.
                - /usr/share/tryst/fashion_mnist/model.pbtxt
                - --init=init
                - --step=train
                - --steps=3000
                - --fetch=accuracy
              resources: *resources
              securityContext: *security
              volumeMounts:
                - *tls_mount
                - {name: checkpoints, mountPath: /var/lib/tryst}
          volumes:
            - *tls_volume
            - {name: checkpoints, persistentVolumeClaim: {claimName: train}}
