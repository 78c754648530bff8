# A cloud with no Octavia and no way to the internet: an existing network behind a bastion, the site's mirrors,
# and node ports in place of load balancers. Put the registry's password in REGISTRY_PASSWORD.
apiVersion: kcl/v1
kind: Cluster
name: internal
image: rocky-9
flavor: m1.large
bootVolume: {size: 40}
network:
  existing: office
  ntp: [ntp.example.org]
access:
  bastion: {host: jump.example.org, user: ops}
  allowedCIDRs: [10.0.0.0/8]
api:
  endpoint: keepalived
mirrors:
  files: https://mirror.example.org/files
  packages: https://mirror.example.org/rocky
  registry: https://registry.example.org
registries:
  - {host: registry.example.org, user: nodes, passwordEnv: REGISTRY_PASSWORD}
securityGroups: [site-monitoring]
controlPlane:
  count: 3
workers:
  - name: default
    count: 3
    firewall:
      - {port: 30000-32767, from: 10.0.0.0/8}
