# The cluster of `make demo`. On a real cloud, change image and flavor.
apiVersion: kcl/v1
kind: Cluster
name: demo
image: debian-12
flavor: m1.medium
controlPlane:
  count: 1
workers:
  - name: default
    count: 2
