# A cluster for a team: three control-plane nodes, disks of their own for etcd and images, single sign-on, and ingress.
# Change the image, the flavors, the CIDRs and the names under example.org to yours.
apiVersion: kcl/v1
kind: Cluster
name: production
image: debian-12
flavor: m1.large
deletionProtection: true
access:
  allowedCIDRs: [198.51.100.0/24]
api:
  extraSANs: [api.example.org]
  oidc:
    issuerURL: https://login.example.org/realms/staff
    clientID: kubernetes
    usernameClaim: email
    groupsClaim: groups
    scopes: [email, groups]
metadata: {cost-center: "1234"}
tags: [production]
monitoring: true
controlPlane:
  count: 3
  volumes:
    - {name: etcd, size: 20, mount: /var/lib/etcd}
workers:
  - name: default
    count: 3
    volumes:
      - {name: images, size: 100, mount: /var/lib/containerd}
addons:
  # Set each version to the release that you want: `helm show chart` prints the newest.
  charts:
    - name: cert-manager
      chart: cert-manager
      repo: https://charts.jetstack.io
      version: v1.21.1
      namespace: cert-manager
      values:
        crds: {enabled: true}
    # Traefik serves Ingresses. Its Service gets a load balancer from Octavia.
    - name: traefik
      chart: traefik
      repo: https://traefik.github.io/charts
      version: 41.3.0
      namespace: traefik
      values:
        deployment: {replicas: 2}
