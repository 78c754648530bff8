# Generated from k8s.io/kubelet/config/v1beta1 by `make golden`. Do not edit.
address: string
allowedUnsafeSysctls:
- string
apiVersion: string
authentication:
  anonymous:
    enabled: bool
  webhook:
    cacheTTL: duration
    enabled: bool
  x509:
    clientCAFile: string
authorization:
  mode: string
  webhook:
    cacheAuthorizedTTL: duration
    cacheUnauthorizedTTL: duration
cgroupDriver: string
cgroupRoot: string
cgroupsPerQOS: bool
clusterDNS:
- string
clusterDomain: string
configMapAndSecretChangeDetectionStrategy: string
containerLogMaxFiles: int32
containerLogMaxSize: string
containerLogMaxWorkers: int32
containerLogMonitorInterval: duration
containerRuntimeEndpoint: string
contentType: string
cpuCFSQuota: bool
cpuCFSQuotaPeriod: duration
cpuManagerPolicy: string
cpuManagerPolicyOptions:
  '*': string
cpuManagerReconcilePeriod: duration
crashLoopBackOff:
  maxContainerRestartPeriod: duration
enableContentionProfiling: bool
enableControllerAttachDetach: bool
enableDebugFlagsHandler: bool
enableDebuggingHandlers: bool
enableProfilingHandler: bool
enableServer: bool
enableSystemLogHandler: bool
enableSystemLogQuery: bool
enforceNodeAllocatable:
- string
eventBurst: int32
eventRecordQPS: int32
evictionHard:
  '*': string
evictionMaxPodGracePeriod: int32
evictionMinimumReclaim:
  '*': string
evictionPressureTransitionPeriod: duration
evictionSoft:
  '*': string
evictionSoftGracePeriod:
  '*': string
failCgroupV1: bool
failSwapOn: bool
featureGates:
  '*': bool
fileCheckFrequency: duration
hairpinMode: string
healthzBindAddress: string
healthzPort: int32
httpCheckFrequency: duration
imageGCHighThresholdPercent: int32
imageGCLowThresholdPercent: int32
imageMaximumGCAge: duration
imageMinimumGCAge: duration
imagePullCredentialsVerificationPolicy: string
imageServiceEndpoint: string
iptablesDropBit: int32
iptablesMasqueradeBit: int32
kernelMemcgNotification: bool
kind: string
kubeAPIBurst: int32
kubeAPIQPS: int32
kubeReserved:
  '*': string
kubeReservedCgroup: string
kubeletCgroups: string
localStorageCapacityIsolation: bool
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
makeIPTablesUtilChains: bool
maxOpenFiles: int64
maxParallelImagePulls: int32
maxPods: int32
memoryManagerPolicy: string
memoryReservationPolicy: string
memorySwap:
  swapBehavior: string
memoryThrottlingFactor: float
mergeDefaultEvictionSettings: bool
nodeLeaseDurationSeconds: int32
nodeStatusMaxImages: int32
nodeStatusReportFrequency: duration
nodeStatusUpdateFrequency: duration
oomScoreAdj: int32
podCIDR: string
podLogsDir: string
podPidsLimit: int64
podsPerCore: int32
port: int32
preloadedImagesVerificationAllowlist:
- string
protectKernelDefaults: bool
providerID: string
qosReserved:
  '*': string
readOnlyPort: int32
registerNode: bool
registerWithTaints:
- effect: string
  key: string
  timeAdded: any
  value: string
registryBurst: int32
registryPullQPS: int32
reservedMemory:
- limits:
    '*': quantity
  numaNode: int32
reservedSystemCPUs: string
resolvConf: string
rotateCertificates: bool
runOnce: bool
runtimeRequestTimeout: duration
seccompDefault: bool
serializeImagePulls: bool
serverTLSBootstrap: bool
showHiddenMetricsForVersion: string
shutdownGracePeriod: duration
shutdownGracePeriodByPodPriority:
- priority: int32
  shutdownGracePeriodSeconds: int64
shutdownGracePeriodCriticalPods: duration
singleProcessOOMKill: bool
staticPodPath: string
staticPodURL: string
staticPodURLHeader:
  '*':
  - string
streamingConnectionIdleTimeout: duration
syncFrequency: duration
systemCgroups: string
systemReserved:
  '*': string
systemReservedCgroup: string
tlsCertFile: string
tlsCipherSuites:
- string
tlsCurvePreferences:
- int32
tlsMinVersion: string
tlsPrivateKeyFile: string
topologyManagerPolicy: string
topologyManagerPolicyOptions:
  '*': string
topologyManagerScope: string
tracing:
  endpoint: string
  samplingRatePerMillion: int32
userNamespaces:
  idsPerPod: int64
volumePluginDir: string
volumeStatsAggPeriod: duration
