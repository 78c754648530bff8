apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: cinder.csi.openstack.org}
spec:
  attachRequired: true
  podInfoOnMount: true
  volumeLifecycleModes: [Persistent]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: cinder}
provisioner: cinder.csi.openstack.org
allowVolumeExpansion: true
# A volume is made once its pod has a node, and so in that node's zone.
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cinder-csi-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kcl:cinder-csi-controller"}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [list, watch, create, patch, update]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattributesclasses], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, patch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [patch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots, volumesnapshotcontents], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kcl:cinder-csi-controller"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kcl:cinder-csi-controller"}
subjects: [{kind: ServiceAccount, name: cinder-csi-controller, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "kcl:cinder-csi-controller", namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "kcl:cinder-csi-controller", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kcl:cinder-csi-controller"}
subjects: [{kind: ServiceAccount, name: cinder-csi-controller, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cinder-csi-node, namespace: kube-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cinder-csi-controller, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cinder-csi-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cinder-csi-controller}
    spec:
      serviceAccountName: cinder-csi-controller
      priorityClassName: system-cluster-critical
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      dnsPolicy: Default
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: cinder-csi-controller}
      securityContext: {runAsUser: 65532, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        # The driver comes first, as the others give up if its socket is long in coming.
        - name: driver
          image: cinder-csi-plugin
          command: [/bin/cinder-csi-plugin]
          args:
            - --endpoint=unix:///csi/csi.sock
            - --cloud-config=/etc/cloud/cloud.conf
            - --cluster=$(CLUSTER_ID)
            - --provide-node-service=false
            - --v=1
          env:
            - name: CLUSTER_ID
          readinessProbe:
            httpGet: {port: 9808, path: /healthz}
            periodSeconds: 5
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {port: 9808, path: /healthz}
            initialDelaySeconds: 120
            periodSeconds: 60
            timeoutSeconds: 10
            failureThreshold: 5
          resources:
            requests: {cpu: 20m, memory: 48Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: config, mountPath: /etc/cloud, readOnly: true}
        - name: provisioner
          image: csi-provisioner
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=3m
            - --default-fstype=ext4
            - --extra-create-metadata
          resources:
            requests: {cpu: 10m, memory: 24Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: attacher
          image: csi-attacher
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=3m
            - --default-fstype=ext4
          resources:
            requests: {cpu: 10m, memory: 24Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: resizer
          image: csi-resizer
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=3m
            - --handle-volume-inuse-error=false
          resources:
            requests: {cpu: 10m, memory: 24Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: health
          image: livenessprobe
          args:
            - --csi-address=/csi/csi.sock
            - --http-endpoint=:9808
          resources:
            requests: {cpu: 10m, memory: 24Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
      volumes:
        - name: socket
          emptyDir: {}
        - name: config
          secret: {secretName: cloud-config}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cinder-csi-node, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cinder-csi-node}
  # A pod on a node that is down counts against this, and a restart leaves mounted volumes alone.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 51%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cinder-csi-node}
    # This runs on workers, so it has no credential, for the cloud or for Kubernetes.
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      tolerations: [{operator: Exists}]
      containers:
        - name: driver
          image: cinder-csi-plugin
          command: [/bin/cinder-csi-plugin]
          args:
            - --endpoint=unix:///csi/csi.sock
            - --cloud-config=/etc/cloud/cloud.conf
            - --cluster=$(CLUSTER_ID)
            - --provide-controller-service=false
            - --v=1
          env:
            - name: CLUSTER_ID
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9808, path: /healthz}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 9808, path: /healthz}
            initialDelaySeconds: 120
            periodSeconds: 30
            timeoutSeconds: 5
            failureThreshold: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: config, mountPath: /etc/cloud, readOnly: true}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: devices, mountPath: /dev, mountPropagation: HostToContainer}
        - name: registrar
          image: csi-node-driver-registrar
          args:
            - --csi-address=/csi/csi.sock
            - --plugin-registration-path=/registration
            - --kubelet-registration-path=/var/lib/kubelet/plugins/cinder.csi.openstack.org/csi.sock
          resources:
            requests: {cpu: 10m, memory: 24Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registration, mountPath: /registration}
        - name: health
          image: livenessprobe
          args:
            - --csi-address=/csi/csi.sock
            - --http-endpoint=127.0.0.1:9808
          resources:
            requests: {cpu: 10m, memory: 24Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
      volumes:
        - name: config
          configMap: {name: cinder-csi-node}
        - name: socket
          hostPath: {path: /var/lib/kubelet/plugins/cinder.csi.openstack.org, type: DirectoryOrCreate}
        - name: registration
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
        - name: kubelet
          hostPath: {path: /var/lib/kubelet, type: Directory}
        - name: devices
          hostPath: {path: /dev, type: Directory}
