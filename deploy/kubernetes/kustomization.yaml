# kubectl apply --kustomize deploy/kubernetes, once the namespace and its Secret "tls" exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tryst
resources: [tasks.yaml, master.yaml]
images:
  - name: tryst
    newName: tryst # Where you have pushed the image of deploy/Dockerfile.
    newTag: latest
# One address for each replica in tasks.yaml. A change here restarts all pods.
configMapGenerator:
  - name: cluster
    files: [TF_CONFIG=cluster.json]
