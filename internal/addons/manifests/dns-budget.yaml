apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kcl-coredns, namespace: kube-system}
spec:
  # Unlike minAvailable, this also lets a single replica be evicted.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {k8s-app: kube-dns}
