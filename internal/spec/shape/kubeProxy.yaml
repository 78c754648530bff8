# Generated from k8s.io/kube-proxy/config/v1alpha1 by `make golden`. Do not edit.
apiVersion: string
bindAddress: string
bindAddressHardFail: bool
clientConnection:
  acceptContentTypes: string
  burst: int32
  contentType: string
  kubeconfig: string
  qps: float
clusterCIDR: string
configSyncPeriod: duration
conntrack:
  maxPerCore: int32
  min: int32
  tcpBeLiberal: bool
  tcpCloseWaitTimeout: duration
  tcpEstablishedTimeout: duration
  udpStreamTimeout: duration
  udpTimeout: duration
detectLocal:
  bridgeInterface: string
  interfaceNamePrefix: string
detectLocalMode: string
enableProfiling: bool
featureGates:
  '*': bool
healthzBindAddress: string
hostnameOverride: string
iptables:
  localhostNodePorts: bool
  masqueradeAll: bool
  masqueradeBit: int32
  minSyncPeriod: duration
  syncPeriod: duration
ipvs:
  excludeCIDRs:
  - string
  minSyncPeriod: duration
  scheduler: string
  strictARP: bool
  syncPeriod: duration
  tcpFinTimeout: duration
  tcpTimeout: duration
  udpTimeout: duration
kind: string
logging:
  flushFrequency: any
  format: string
  options:
    json:
      infoBufferSize: quantity
      splitStream: bool
    text:
      infoBufferSize: quantity
      splitStream: bool
  verbosity: int32
  vmodule:
  - filePattern: string
    verbosity: int32
metricsBindAddress: string
mode: string
nftables:
  masqueradeAll: bool
  masqueradeBit: int32
  minSyncPeriod: duration
  syncPeriod: duration
nodePortAddresses:
- string
oomScoreAdj: int32
portRange: string
showHiddenMetricsForVersion: string
windowsRunAsService: bool
winkernel:
  enableDSR: bool
  forwardHealthCheckVip: bool
  networkName: string
  rootHnsEndpointName: string
  sourceVip: string
