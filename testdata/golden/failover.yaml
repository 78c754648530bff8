name: demo
image: debian-12
flavor: m1.medium
controlPlane: {count: 3}
components: {pause: {version: ""}}
api:
  endpoint: keepalived
  extraSANs: [api.example.org, 192.0.2.80]
  extraArgs:
    oidc-issuer-url: https://login.example.org
    oidc-username-prefix: "-"
    oidc-ca-file: /etc/kubernetes/pki/oidc.crt
    audit-policy-file: /etc/kubernetes/audit.yaml
    audit-log-path: /var/log/kubernetes/audit.log
    encryption-provider-config: /etc/own/encryption.yaml
kubeadm:
  apiServer:
    extraVolumes: [{name: own, hostPath: /etc/own, mountPath: /etc/own}]
