# A cluster that a CI job keeps up to date, with no state of its own:
#
#   kcl apply -f ci.yaml --create --yes --identity "$SSH_KEY_FILE" -o json | tail -n 1 | jq -r .cluster.api
#
# Put the public half of that key in access.sshKeys, in place of the placeholder.
apiVersion: kcl/v1
kind: Cluster
name: staging
image: debian-12
flavor: m1.medium
access:
  sshKeys:
    - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA placeholder
tags: [ci]
workers:
  - name: default
    count: 2
    floatingIPs: true
    firewall:
      - {port: 30080, from: 198.51.100.0/24}
