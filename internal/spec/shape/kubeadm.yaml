# kubeadm's ClusterConfiguration, v1beta4.
apiServer:
  <<: &component
    extraArgs: [{name: string, value: string}]
    extraEnvs: [{name: string, value: string, valueFrom: any}]
    extraVolumes: [{name: string, hostPath: string, mountPath: string, pathType: string, readOnly: bool}]
  certSANs: [string]
caCertificateValidityPeriod: duration
certificateValidityPeriod: duration
clusterName: string
controllerManager: *component
dns: {disabled: bool, imageRepository: string, imageTag: string}
encryptionAlgorithm: string
featureGates: {"*": bool}
imageRepository: string
proxy: {disabled: bool}
scheduler: *component

# kcl sets these itself, and refuses them with its own message.
apiVersion: any
certificatesDir: any
controlPlaneEndpoint: any
etcd: any
kind: any
kubernetesVersion: any
networking: any
