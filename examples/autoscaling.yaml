# A cluster that looks after itself: failed workers are repaired, and a pool for batch jobs exists only while it has work.
apiVersion: kcl/v1
kind: Cluster
name: jobs
image: debian-12
flavor: m1.medium
controlPlane: {count: 3}
autoRepair: true
agent:
  autoscalerArgs: {scale-down-unneeded-time: 5m}
workers:
  - name: default
    autoscale: {min: 2, max: 5}
  - name: batch
    flavor: m1.large
    autoscale: {min: 0, max: 20}
    labels: {workload: batch}
    taints: ["workload=batch:NoSchedule"]
