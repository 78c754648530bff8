apiVersion: v1
kind: ServiceAccount
metadata: {name: cloud-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kcl:cloud-controller"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, update, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, patch, update]}
  - {apiGroups: [""], resources: [nodes/status, services/status], verbs: [patch, update]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cloud-controller-manager], verbs: [get, update]}
  # Its own HTTPS port asks the API server who a caller is.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kcl:cloud-controller"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kcl:cloud-controller"}
subjects: [{kind: ServiceAccount, name: cloud-controller, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "kcl:cloud-controller", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: cloud-controller, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cloud-controller, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cloud-controller}
  # A pod on a node that is down counts against this, and must not stop the others' update.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 51%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cloud-controller}
    spec:
      serviceAccountName: cloud-controller
      priorityClassName: system-cluster-critical
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      # CoreDNS waits for this pod to clear the nodes' taint, so this pod must do without it.
      hostNetwork: true
      dnsPolicy: Default
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists}
      securityContext: {runAsUser: 65532, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: controller
          image: openstack-cloud-controller-manager
          command: [/bin/openstack-cloud-controller-manager]
          args:
            - --cloud-provider=openstack
            - --cloud-config=/etc/cloud/cloud.conf
            - --cluster-name=$(CLUSTER_ID)
            - --configure-cloud-routes=false
            - --use-service-account-credentials=false
            - --bind-address=127.0.0.1
            - --v=1
          env:
            - name: CLUSTER_ID
            - name: KUBERNETES_SERVICE_HOST
            - name: KUBERNETES_SERVICE_PORT
          # It serves only after it has logged in to the cloud.
          readinessProbe:
            httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10258, path: /healthz}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/cloud, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: cloud-config}
