apiVersion: kubeadm.k8s.io/v1beta4
discovery:
  file:
    kubeConfigPath: /run/kcl-join/discovery.conf
kind: JoinConfiguration
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  ignorePreflightErrors:
  - FileAvailable--etc-kubernetes-bootstrap-kubelet.conf
  - FileAvailable--etc-kubernetes-pki-ca.crt
  - Port-10250
  imagePullSerial: false
  kubeletExtraArgs:
  - name: node-ip
    value: 10.0.0.3
  - name: node-labels
    value: kcl/pool=default,site=lab
  - name: provider-id
    value: openstack:///00000000-0000-4000-8000-000000000000
  - name: hostname-override
    value: demo-node-1
  name: demo-node-1
