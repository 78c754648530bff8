apiVersion: v1
kind: ServiceAccount
metadata: {name: cluster-autoscaler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kcl:cluster-autoscaler"}
rules:
  # It simulates the scheduler, so it reads what the scheduler reads.
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
    verbs: [get, list, watch]
  - {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: [get, list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  # It taints and drains a node before it asks the agent to remove it.
  - {apiGroups: [""], resources: [nodes], verbs: [update]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kcl:cluster-autoscaler"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kcl:cluster-autoscaler"}
subjects: [{kind: ServiceAccount, name: cluster-autoscaler, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "kcl:cluster-autoscaler", namespace: kube-system}
rules:
  # The priority expander reads a ConfigMap of the user's.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [delete, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "kcl:cluster-autoscaler", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kcl:cluster-autoscaler"}
subjects: [{kind: ServiceAccount, name: cluster-autoscaler, namespace: kube-system}]
---
apiVersion: v1
kind: Secret
metadata: {name: cluster-autoscaler-tls, namespace: kube-system}
type: kubernetes.io/tls
---
# The leading agent labels its own node, so this one pod follows it.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cluster-autoscaler, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cluster-autoscaler, kcl/addon: cluster-autoscaler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cluster-autoscaler}
    spec:
      serviceAccountName: cluster-autoscaler
      priorityClassName: system-cluster-critical
      hostNetwork: true
      nodeSelector: {node-role.kubernetes.io/control-plane: "", kcl/agent-leader: "true"}
      securityContext: {runAsUser: 65532, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: cluster-autoscaler
          image: registry.k8s.io/autoscaling/cluster-autoscaler
          command: [/cluster-autoscaler]
          args:
            - --cloud-provider=externalgrpc
            - --cloud-config=/etc/agent/config.yaml
            # Only the leading agent answers, so a second pod could do nothing.
            - --leader-elect=false
            # kcl's own pods in kube-system can all move.
            - --skip-nodes-with-system-pods=false
          env:
            - {name: KUBERNETES_SERVICE_HOST}
            - {name: KUBERNETES_SERVICE_PORT}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 8085, path: /health-check}
            initialDelaySeconds: 60
            timeoutSeconds: 5
            failureThreshold: 6
          # kcl multiplies these by the hundreds of nodes.
          resources:
            requests: {cpu: 20m, memory: 100Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: agent, mountPath: /etc/agent, readOnly: true}
      volumes:
        - name: agent
          secret: {secretName: cluster-autoscaler-tls}
