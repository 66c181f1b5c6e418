# Each job is a StatefulSet of its name, so that a pod's name is its task's.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: ps}
    spec:
      clusterIP: None
      publishNotReadyAddresses: true
      selector: {app: tryst, job: ps}
      ports: &ports
        - {name: grpc, port: 2222}
        - {name: https, port: 9090}

  - apiVersion: v1
    kind: Service
    metadata: {name: worker}
    spec:
      clusterIP: None
      publishNotReadyAddresses: true
      selector: {app: tryst, job: worker}
      ports: *ports

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: ps}
    spec:
      serviceName: ps
      replicas: 2
      podManagementPolicy: Parallel
      selector:
        matchLabels: {app: tryst, job: ps}
      template:
        metadata:
          labels: {app: tryst, job: ps}
        spec: &pod
          automountServiceAccountToken: false
          terminationGracePeriodSeconds: 10
          securityContext:
            runAsNonRoot: true
            fsGroup: 10000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: tryst
              image: tryst
              args:
                - worker
                - --task=$(POD)
                - --http=[::]:9090
                - --allow-path=/usr/share/datasets
                - --tls-cert=/etc/tryst/own.pem
                - --tls-key=/etc/tryst/own.key
                - --tls-ca=/etc/tryst/ca.pem
              envFrom:
                - configMapRef: {name: cluster}
              env:
                - name: POD
                  valueFrom:
                    fieldRef: {fieldPath: metadata.name}
              ports:
                - {name: grpc, containerPort: 2222}
                - {name: https, containerPort: 9090}
              readinessProbe:
                httpGet: &health {scheme: HTTPS, port: https, path: /healthz}
                periodSeconds: 2
              livenessProbe:
                httpGet: *health
                timeoutSeconds: 5
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts: # A pod sees no key but its own.
                - {name: tls, mountPath: /etc/tryst/own.pem, subPathExpr: $(POD).pem}
                - {name: tls, mountPath: /etc/tryst/own.key, subPathExpr: $(POD).key}
                - {name: tls, mountPath: /etc/tryst/ca.pem, subPath: ca.pem}
          volumes:
            - name: tls
              secret: {secretName: tls, defaultMode: 0440}

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: worker}
    spec:
      serviceName: worker
      replicas: 2
      podManagementPolicy: Parallel
      selector:
        matchLabels: {app: tryst, job: worker}
      template:
        metadata:
          labels: {app: tryst, job: worker}
        spec: *pod
