apiVersion: kubeadm.k8s.io/v1beta4
bootstrapTokens:
- ttl: 1s
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: 10.0.0.2
  bindPort: 6443
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  imagePullSerial: false
  kubeletExtraArgs:
  - name: node-ip
    value: 10.0.0.2
  - name: node-labels
    value: kcl/pool=control-plane,site=lab
  - name: provider-id
    value: openstack:///00000000-0000-4000-8000-000000000000
  - name: hostname-override
    value: demo-node-0
  name: demo-node-0
patches:
  directory: /etc/kubernetes/kcl-patches
---
apiServer:
  certSANs:
  - 192.0.2.1
  extraArgs:
  - name: encryption-provider-config
    value: /etc/kubernetes/kcl-apiserver/encryption.yaml
  - name: audit-policy-file
    value: /etc/kubernetes/kcl-apiserver/audit-policy.yaml
  - name: audit-log-path
    value: /var/log/kcl-audit/audit.log
  - name: audit-log-maxage
    value: "30"
  - name: audit-log-maxbackup
    value: "10"
  - name: audit-log-maxsize
    value: "100"
  - name: audit-log-compress
    value: "true"
  - name: admission-control-config-file
    value: /etc/kubernetes/kcl-apiserver/admission.yaml
  - name: authentication-config
    value: /etc/kubernetes/kcl-apiserver/authentication.yaml
  - name: kubelet-certificate-authority
    value: /etc/kubernetes/pki/ca.crt
  - name: service-account-extend-token-expiration
    value: "false"
  - name: profiling
    value: "false"
  - name: shutdown-watch-termination-grace-period
    value: 5s
  extraVolumes:
  - hostPath: /etc/kubernetes/kcl-apiserver
    mountPath: /etc/kubernetes/kcl-apiserver
    name: kcl-apiserver-config
    pathType: DirectoryOrCreate
    readOnly: true
  - hostPath: /var/log/kcl-audit
    mountPath: /var/log/kcl-audit
    name: kcl-audit-log
    pathType: DirectoryOrCreate
    readOnly: false
apiVersion: kubeadm.k8s.io/v1beta4
clusterName: demo
controlPlaneEndpoint: api.kcl.internal:6443
controllerManager:
  extraArgs:
  - name: allocate-node-cidrs
    value: "false"
  - name: kube-api-qps
    value: "100"
  - name: kube-api-burst
    value: "200"
  - name: profiling
    value: "false"
encryptionAlgorithm: ECDSA-P256
etcd:
  external:
    caFile: /etc/kubernetes/pki/etcd/ca.crt
    certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
    endpoints:
    - https://127.0.0.1:2379
    keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
kind: ClusterConfiguration
kubernetesVersion: v1.37.3
networking:
  podSubnet: 10.244.0.0/16
  serviceSubnet: 10.96.0.0/12
scheduler:
  extraArgs:
  - name: profiling
    value: "false"
---
apiVersion: kubelet.config.k8s.io/v1beta1
cgroupDriver: systemd
enableProfilingHandler: false
failSwapOn: false
kind: KubeletConfiguration
shutdownGracePeriod: 30s
shutdownGracePeriodCriticalPods: 10s
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: iptables
