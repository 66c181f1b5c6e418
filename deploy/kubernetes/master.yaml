apiVersion: v1
kind: Service
metadata: {name: master}
spec:
  clusterIP: None
  selector: {app: tryst, job: master}
  ports:
    - {name: grpc, port: 2222}
    - {name: https, port: 9090}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: master}
spec:
  serviceName: master
  replicas: 1
  selector:
    matchLabels: {app: tryst, job: master}
  template:
    metadata:
      labels: {app: tryst, job: master}
    spec:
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
            - master
            - --listen=[::]:2222
            - --http=[::]:9090
            - --state-dir=/var/lib/tryst
            - --allow-path=/var/lib/tryst
            - --tls-cert=/etc/tryst/own.pem
            - --tls-key=/etc/tryst/own.key
            - --tls-ca=/etc/tryst/ca.pem
          envFrom:
            - configMapRef: {name: cluster}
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
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/tryst}
            - {name: tls, mountPath: /etc/tryst/own.pem, subPath: master.pem}
            - {name: tls, mountPath: /etc/tryst/own.key, subPath: master.key}
            - {name: tls, mountPath: /etc/tryst/ca.pem, subPath: ca.pem}
      volumes:
        - name: tls
          secret: {secretName: tls, defaultMode: 0440}
  volumeClaimTemplates: # For the jobs, their results and their checkpoints.
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
