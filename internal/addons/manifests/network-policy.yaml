apiVersion: v1
kind: ServiceAccount
metadata: {name: network-policy, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kcl:network-policy"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces, pods], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  # kube-router does not start until it has listed these, though policies do not need them.
  - {apiGroups: [""], resources: [services, endpoints], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kcl:network-policy"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kcl:network-policy"}
subjects: [{kind: ServiceAccount, name: network-policy, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: network-policy, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: network-policy}
  # A node's rules stay in force while its pod is replaced. A pod on a node that is down must not stop the others' update.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 51%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: network-policy}
    spec:
      serviceAccountName: network-policy
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      tolerations:
        - operator: Exists
      securityContext: {runAsUser: 0, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: kube-router
          image: docker.io/cloudnativelabs/kube-router
          # kube-router saves and restores the whole filter table, which drops a chain that kube-proxy has added in between.
          # kube-proxy does not retry its first sync, so the node would have no Services until one of them changes, or for an hour.
          # The wait has a limit, because a broken kube-proxy must not keep policies from being enforced.
          command:
            - sh
            - -c
            - |
              if [ "$PROXY_MODE" != nftables ]; then
                timeout 20 sh -c 'until iptables -w -t nat -S KUBE-MARK-MASQ >/dev/null 2>&1; do sleep 0.2; done' ||
                  echo "kube-proxy has written no rules after 20 seconds. kube-router starts without them."
              fi
              exec "$0" "$@"
            - /usr/local/bin/kube-router
          args:
            # flannel keeps the routes, the MTU and the CNI config, and kube-proxy keeps the Services.
            - --run-firewall=true
            - --run-router=false
            - --run-service-proxy=false
            - --enable-cni=false
            - --service-cluster-ip-range=$(SERVICE_CIDR)
            - --service-node-port-range=$(NODE_PORTS)
            # The port would be open to every pod, and it reports health before the first rule is written.
            - --health-port=0
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: SERVICE_CIDR
            - name: NODE_PORTS
            - name: PROXY_MODE
            - name: KUBERNETES_SERVICE_HOST
            - name: KUBERNETES_SERVICE_PORT
          resources:
            requests: {cpu: 10m, memory: 48Mi}
          # The root file system stays writable: at its first call, the image's iptables links itself to the variant that the node uses.
          # The kernel loads the modules for ipset and iptables by itself.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW]}
          volumeMounts:
            - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
        - name: xtables-lock
          hostPath: {path: /run/xtables.lock, type: FileOrCreate}
