name: demo
image: debian-12
flavor: m1.medium
version: 1.35
workers: []
flannel: {network: 172.20.0.0/16, subnetLen: 25, etcdPrefix: /site/flannel}
files:
  - {path: /etc/motd, content: "{{ hello }} $(there)\n", mode: "0640"}
mirrors:
  files: https://mirror.example.org/files
  registry: https://mirror.example.org:5000
  packages: http://mirror.example.org/debian
components:
  containerd: {version: 1.7.28}
  flannel: {url: "https://files.example.org/flanneld?a=$b&c"}
  coredns: {version: 1.12.1}
kubeadm:
  apiServer: {certSANs: [api.example.org]}
  controllerManager: {extraArgs: [{name: v, value: "2"}]}
kubelet: {maxPods: 60}
kubeProxy: {mode: nftables}
containerd:
  oom_score: -500
  plugins: {io.containerd.grpc.v1.cri: {registry: {configs: {registry.example.org: {auth: {username: nodes, password: example}}}}}}
network: {ntp: [ntp1.example.org, 192.0.2.123]}
access: {sshKeys: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]}
proxy: {url: "http://proxy.example.org:3128", user: nodes, noProxy: [.example.org]}
controlPlane: {kubelet: {maxPods: 30}, volumes: [{name: etcd, size: 10, mount: /var/lib/etcd}]}
volumes: [{name: raw, size: 5}]
registries: [{host: docker.io, mirrors: ["https://cache.example.org", "https://harbor.example.org/v2/hub"]}]
api: {oidc: {issuerURL: "https://login.example.org", clientID: kubernetes, groupsClaim: groups}}
monitoring: true
