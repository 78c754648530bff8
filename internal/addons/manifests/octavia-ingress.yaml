apiVersion: v1
kind: ServiceAccount
metadata: {name: octavia-ingress, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kcl:octavia-ingress"}
rules:
  - {apiGroups: [""], resources: [nodes, services], verbs: [get, list, watch]}
  # It copies an Ingress's certificate to Barbican.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kcl:octavia-ingress"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kcl:octavia-ingress"}
subjects: [{kind: ServiceAccount, name: octavia-ingress, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: octavia-ingress, namespace: kube-system}
spec:
  # It elects no leader, so two must not run at once.
  replicas: 1
  strategy: {type: Recreate}
  # It has no port to probe, and exits at once if it cannot log in.
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: octavia-ingress}
  template:
    metadata:
      labels: {app.kubernetes.io/name: octavia-ingress}
    spec:
      serviceAccountName: octavia-ingress
      priorityClassName: system-cluster-critical
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      dnsPolicy: Default
      securityContext: {runAsUser: 65532, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: controller
          image: octavia-ingress-controller
          command: [/bin/octavia-ingress-controller]
          args:
            - --config=/etc/cloud/ingress.yaml
          resources:
            requests: {cpu: 10m, memory: 48Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/cloud, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: cloud-config}
