# The minor releases of Kubernetes that kcl knows, oldest first and without gaps.
# To support another one, add a row. The last row is the default for new clusters.
#
# patch, endOfLife  kubernetes.io/releases
# coreDNS, pause    CoreDNSVersion and PauseVersion in kubeadm's package constants
# cloudProvider     a tag of cloud-provider-openstack that is not newer than the API server
# csiSidecars       the images in that tag's manifests/cinder-csi-plugin
# crictl            a tag of cri-tools
# clusterAutoscaler a tag of the Cluster Autoscaler that is not newer than the API server
# minContainerd     the oldest containerd that kcl accepts for the release
# needsCgroupV2     whether the kubelet's failCgroupV1 is true by default
# flexVolumes       whether kubeadm mounts the FlexVolume directory in the controller manager

- patch: 1.33.13
  endOfLife: 2026-06-28
  coreDNS: 1.12.0
  pause: "3.10"
  cloudProvider: 1.33.1
  # The driver 1.33 cannot find a Cinder that the catalog lists only as block-storage.
  cinderCSI: 1.34.1
  csiSidecars: {csi-provisioner: 5.1.0, csi-attacher: 4.7.0, csi-resizer: 1.12.0, csi-node-driver-registrar: 2.12.0, livenessprobe: 2.14.0}
  crictl: 1.33.0
  metricsServer: 0.8.1
  kubeRouter: 2.11.1
  clusterAutoscaler: 1.33.6
  minContainerd: 1.6.0
  flexVolumes: true

- patch: 1.34.12
  endOfLife: 2026-10-27
  coreDNS: 1.12.1
  pause: 3.10.1
  cloudProvider: 1.34.1
  csiSidecars: {csi-provisioner: 5.3.0, csi-attacher: 4.10.0, csi-resizer: 1.14.0, csi-node-driver-registrar: 2.15.0, livenessprobe: 2.17.0}
  crictl: 1.34.0
  metricsServer: 0.8.1
  kubeRouter: 2.11.1
  clusterAutoscaler: 1.34.5
  minContainerd: 1.6.0
  flexVolumes: true

- patch: 1.35.12
  endOfLife: 2027-02-28
  coreDNS: 1.13.1
  pause: 3.10.1
  cloudProvider: 1.35.0
  csiSidecars: {csi-provisioner: 5.3.0, csi-attacher: 4.10.0, csi-resizer: 1.14.0, csi-node-driver-registrar: 2.15.0, livenessprobe: 2.17.0}
  crictl: 1.35.0
  metricsServer: 0.8.1
  kubeRouter: 2.11.1
  clusterAutoscaler: 1.35.2
  minContainerd: 1.6.0
  needsCgroupV2: true
  flexVolumes: true

- patch: 1.36.8
  endOfLife: 2027-06-28
  coreDNS: 1.14.2
  pause: 3.10.2
  cloudProvider: 1.36.0
  csiSidecars: {csi-provisioner: 5.3.0, csi-attacher: 4.10.0, csi-resizer: 1.14.0, csi-node-driver-registrar: 2.15.0, livenessprobe: 2.17.0}
  crictl: 1.36.0
  metricsServer: 0.8.1
  kubeRouter: 2.11.1
  clusterAutoscaler: 1.36.1
  minContainerd: 2.0.0
  needsCgroupV2: true

- patch: 1.37.3
  endOfLife: 2027-10-28
  coreDNS: 1.14.6
  pause: 3.10.2
  cloudProvider: 1.36.0
  csiSidecars: {csi-provisioner: 5.3.0, csi-attacher: 4.10.0, csi-resizer: 1.14.0, csi-node-driver-registrar: 2.15.0, livenessprobe: 2.17.0}
  crictl: 1.37.0
  metricsServer: 0.8.1
  kubeRouter: 2.11.1
  clusterAutoscaler: 1.36.1
  minContainerd: 2.0.0
  needsCgroupV2: true
