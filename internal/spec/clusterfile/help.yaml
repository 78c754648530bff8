# What each key of the cluster file means, by the Go type that declares it.
Cluster:
  apiVersion: The version of the cluster file's format.
  kind: The kind of object that the file describes.
  name: The cluster's name, of up to 48 characters from a-z, 0-9 and -. Required.
  cloud: The clouds.yaml entry of the cluster's cloud. The default is OS_CLOUD, or the only entry.
  engine: The container orchestrator that the cluster runs.
  version: The Kubernetes version. A minor release alone, such as 1.36, means its newest known patch.
  antiAffinity: Whether the servers of each pool are spread over hypervisors. With auto, they are spread if Nova and the quota allow it.
  deletionProtection: Makes `kcl delete` refuse to delete the cluster, for every user.
  controlPlane: The control-plane nodes, which run etcd and the API.
  workers: The worker pools. If there are no workers, pods run on the control plane.
  autoRepair: Lets the agent repair workers that stay down. It starts the server, restarts its services, reboots it and finally replaces it.
  agent: Settings of the agent, which runs on the control plane if a pool has `autoscale`, or `autoRepair` is on.
  identity: The cluster's own cloud credential.
  network: The nodes' network.
  access: Which addresses and keys can reach SSH and the API, and through which bastion.
  api: The endpoint and the settings of the cluster's API.
  loadBalancer: The load balancers of the API, Services and Ingresses.
  flannel: The settings of flannel, which provides the container network.
  addons: The add-ons, Helm charts and manifests that are installed in the cluster.
  security: Security settings for the API, its data and the nodes. In a cluster that was created before one of these keys existed, that setting is off until the file turns it on.
  reliability: Settings that keep a cluster working under load and over time. In a cluster that was created before one of these keys existed, that setting is off until the file turns it on.
  backup: The etcd snapshots that the control plane takes on a timer.
  mirrors: The mirrors that nodes download from, instead of the publishers' sites.
  proxy: The HTTP proxy for the nodes' downloads.
  registries: The mirrors, CA certificates and credentials of container registries. For a host in this list, nodes use these settings instead of mirrors.registry.
  monitoring: Lets a Prometheus in the cluster scrape etcd, the scheduler, the controller manager and kube-proxy.
  components: The versions and sources of the components that nodes download.
  kubeadm: Settings that are added to kubeadm's ClusterConfiguration, v1beta4.
  kubelet: Settings that are added to the KubeletConfiguration.
  kubeProxy: Settings that are added to the KubeProxyConfiguration.
  containerd: Settings that are added to containerd's config.toml. If they contain a password or a token, they are sent over SSH and not in user-data.
Machine:
  image: The name or ID of the nodes' stock image. Every pool needs an image, either its own or the cluster's.
  os: The image's operating system. By default, kcl detects it from the image's properties and name.
  arch: The image's architecture. By default, kcl detects it from the image's properties and name, and otherwise assumes amd64. A pool with its own image does not inherit this key.
  flavor: The name or ID of the nodes' flavor. Every pool needs a flavor, either its own or the cluster's.
  serverType: Whether the flavor is a virtual machine, which is the default, or bare metal.
  zones: The availability zones over which a pool's nodes are spread round-robin. A pool with an empty list does not inherit the cluster's zones.
  bootVolume: A Cinder volume as each node's root disk. Nodes get one if you set a size or a type, or if the flavor has no disk.
BootVolume:
  size: The boot volume's size in GB.
  type: The boot volume's Cinder volume type.
  zone: The boot volume's Cinder availability zone.
ControlPlane:
  count: The number of control-plane nodes, which is 1, 3 or 5. For Swarm, it is 1 or 3.
Pool:
  name: The worker pool's name.
  count: The number of nodes in the worker pool. For an autoscaled pool, this is only the initial size, and the default is `autoscale.min`.
  autoscale: Lets the Cluster Autoscaler resize the pool.
  maxSurge: How many new nodes kcl creates at once when it replaces the pool's nodes, as a number or a percentage. The default is `10%`. With 0, kcl deletes each old node first.
  floatingIPs: Gives each node of the pool its own floating IP. Only the traffic that `firewall` and `securityGroups` allow reaches it.
Autoscale:
  min: The minimum number of nodes in the autoscaled pool, which may be 0.
  max: The maximum number of nodes in the autoscaled pool.
  resources: Extended resources of each node, such as `nvidia.com/gpu`. The autoscaler needs them to grow a pool that has no node.
Agent:
  credential: A clouds.yaml entry with an application credential for the agent. By default, kcl creates a credential.
  repairAfter: How long a worker must be down before the agent repairs it. The default is 5m.
  repairsPerHour: How many repairs the agent may start within one hour. The default is 3.
  autoscalerArgs: Additional flags for the Cluster Autoscaler, without their leading dashes.
Identity:
  mode: The kind of cloud credential that the cluster gets. With auto, kcl uses the first kind that is possible, but never `none`.
  trustee: The clouds.yaml entry of the trustee, the user to whom the Keystone trust is delegated.
  trusteeAdmin: The clouds.yaml entry of a user who may create a trustee for each cluster.
  trusteeDomain: The Keystone domain in which `trusteeAdmin` creates the trustees.
  credential: The clouds.yaml entry that the cluster uses as its credential when the mode is `supplied`.
Network:
  external: The external network for the router's gateway and the floating IP. The default is the cloud's only external network.
  existing: An existing network for the nodes to join, instead of a new one.
  additional: Networks on which every node gets an additional NIC.
  floatingIP: Whether the cluster gets a floating IP. By default, kcl decides based on the network.
  subnet: The CIDR of the nodes' addresses.
  services: The CIDR of Kubernetes' Services.
  dns: The DNS servers for the subnet that kcl creates. By default, the nodes use the cloud's DNS servers, which some clouds lack.
  ntp: The nodes' NTP servers. The default is the servers that the image configures.
Access:
  allowedCIDRs: The CIDRs that can reach SSH and the API. By default, every address can.
  sshKeys: Your own SSH public keys, for the image's login user. `kcl recover` needs one of them. By default, a new cluster gets your default key from ~/.ssh; with an empty list, it gets no key of yours.
  bastion: Your own SSH jump host, through which kcl reaches the cluster.
Bastion:
  host: The bastion's host name, its address, or a Host alias in your ~/.ssh/config.
  port: The bastion's SSH port. The default comes from ~/.ssh/config, or is 22.
  user: The user to log in to the bastion as. The default comes from ~/.ssh/config, or is your local user name.
  identityFile: The path of the private key for the bastion, or of a public key whose private key is in your SSH agent. The default is the keys that ssh would use.
  hostKey: The bastion's public host key. If it is not set, your known_hosts must list the host key or its CA.
API:
  endpoint: The kind of API endpoint in front of a control plane of several nodes.
  address: An existing floating IP of yours, for the API and SSH. `kcl delete` keeps it. By default, the cluster gets a new floating IP.
  extraSANs: Additional names and addresses for the API's certificate.
  extraArgs: Additional flags for the API server, by name.
  oidc: An OpenID Connect provider whose tokens the API server accepts. `kcl kubeconfig --oidc` writes a kubeconfig for it.
OIDC:
  issuerURL: The OpenID Connect provider's issuer URL. Required.
  clientID: The ID of the public client that represents the cluster at the OpenID Connect provider. Required.
  ca: The PEM text of the OpenID Connect provider's CA certificate, if it uses a private CA.
  usernameClaim: The token claim that contains the user name. The default is `sub`.
  usernamePrefix: The prefix of each OpenID Connect user name, or `-` for no prefix. The default is the issuer and `#`, except for the claim `email`.
  groupsClaim: The token claim that lists the user's groups.
  groupsPrefix: The prefix of each OpenID Connect group name, or `-` for no prefix. The default is `oidc:`.
  scopes: The scopes that a kubeconfig requests in addition to `openid`, such as `email` and `groups`.
PoolSettings:
  kubelet: Settings that are added to the cluster's `kubelet`, for this pool's nodes.
  containerd: Settings that are added to the cluster's `containerd`, for this pool's nodes.
Registry:
  host: The registry's host as it appears in image names, such as `docker.io` or `registry.example.org:5000`.
  mirrors: The URLs of mirrors that are tried in order, before the registry itself. A mirror that needs a CA certificate or credentials needs its own item in `registries`.
  ca: The PEM text of the registry's CA certificate.
  user: The user to log in to the registry as.
  passwordFile: The path of a local file that contains the registry password.
  passwordEnv: The name of an environment variable that contains the registry password.
Chart:
  name: The Helm release's name.
  chart: The Helm chart's name in `repo`. Without `repo`, this is an `oci://` reference, the URL of an archive, or a local path.
  repo: The URL of the Helm chart repository.
  version: The Helm chart's version. Required for a chart from a repository or a registry.
  namespace: The Helm release's namespace, which is created if it is missing. The default is `default`.
  values: The values for the Helm chart.
LoadBalancer:
  provider: The Octavia provider for the cluster's load balancers. By default, kcl chooses the best provider that the cloud has.
Flannel:
  network: The CIDR of the containers' addresses.
  subnetLen: The prefix length of each node's subnet.
  backend: The flannel backend, which carries packets between nodes.
  etcdPrefix: The prefix of flannel's keys in etcd. FLANNEL_ETCD_PREFIX also sets it.
  etcdEndpoints: The endpoints of an external etcd for flannel. FLANNEL_ETCD_ENDPOINTS also sets them.
  etcdCAFile: The path of the external etcd's CA certificate.
  etcdCertFile: The path of a client certificate for the external etcd.
  etcdKeyFile: The path of the private key of the client certificate for the external etcd.
Addons:
  cloudController: Installs the OpenStack cloud controller manager. By default, it is on if the cluster has a credential and the cloud supports it.
  cinderCSI: Installs the Cinder CSI volume driver. By default, it is on if the cluster has a credential and the cloud supports it.
  storageClasses: StorageClasses for Cinder CSI, in addition to `cinder`. An item with that name changes the built-in class.
  networkPolicy: Enforces NetworkPolicy objects, with kube-router's policy controller beside flannel.
  metricsServer: Installs metrics-server, which `kubectl top` and the HorizontalPodAutoscaler need.
  clusterAutoscaler: Installs the Cluster Autoscaler. By default, it is on if a pool has `autoscale`.
  ingress: The ingress controller to install.
  cloudConfig: Sections and keys that override the cloud.conf that kcl creates.
  charts: Helm releases, which your own `helm` installs in order, before the manifests are applied.
  manifests: Your own Kubernetes objects to apply. Each item is the path of a file or a directory, the objects' YAML, or a mapping with `from` or `content`.
StorageClass:
  name: The StorageClass's name, which PersistentVolumeClaims refer to.
  type: The Cinder volume type of the StorageClass. The default is Cinder's default type.
  zone: The Cinder availability zone of the StorageClass. The default is the zone of the pod's node, if Cinder has that zone.
  default: Makes this the default StorageClass, instead of `cinder`.
  reclaimPolicy: What happens to a volume when its PersistentVolumeClaim is deleted. By default, the volume is deleted.
Manifest:
  from: The path of a local manifest file, or of a directory of YAML and JSON files.
  content: The Kubernetes objects, as YAML.
Security:
  encryptSecrets: Encrypts Secrets in etcd, and therefore in snapshots. The encryption key is in the cluster's state.
  audit: Keeps a size-limited audit log on each control-plane node, without the contents of Secrets.
  podSecurity: The Pod Security Standard for namespaces that have no Pod Security label. `warn` only warns about pods that violate baseline.
  restrictAnonymous: Restricts anonymous requests to the API server's health endpoints.
  verifyKubelets: Gives kubelets serving certificates from the cluster's CA, and makes the API server verify them.
  harden: Makes sshd accept only keys, turns profiling off, restricts file modes, runs etcd as its own user, and lets service account tokens expire after an hour.
Reliability:
  reserveResources: Reserves some of each node's CPU and memory for system daemons, according to the node's size.
  gracefulShutdown: Makes a node stop its pods before it shuts down, and makes an API server close its watches before it stops.
  spreadDNS: Spreads CoreDNS's replicas over nodes, and gives them a PodDisruptionBudget.
  maintainEtcd: Gives etcd a larger quota and corruption checks, and defragments it on a timer.
  rotateLogs: Rotates the logs of a swarm's containers.
  upstreamControllerRate: Keeps Kubernetes' own limit on the controller manager's API requests, which kcl otherwise raises to 100 a second.
  upstreamDNSProbe: Keeps kubeadm's readiness probe of CoreDNS, every 10 seconds. Otherwise CoreDNS is probed every second.
Backup:
  disabled: Turns off the scheduled etcd snapshots. Existing snapshots are kept.
  every: The interval between etcd snapshots, from 1m to 720h. The default is 6h.
  keep: How many etcd snapshots each node keeps. The default is 8.
  objectStorage: Stores encrypted copies of the etcd snapshots in Swift.
ObjectStorage:
  container: The Swift container for the snapshot copies, which is created if it is missing.
  recipients: The age or SSH public keys that the snapshot copies are encrypted to.
  keep: How many snapshot copies are kept in object storage.
  endpoint: The scheme and host at which nodes reach Swift, if they differ from those in the service catalog.
Custom:
  files: Your own files to write on the nodes.
  units: Your own systemd units for the nodes, and changes to existing units.
  preBootstrap: Commands to run on each node before kcl installs its components. Each item is a command's text, or a mapping with `run` and `timeout`.
  postBootstrap: Commands to run on each node after it is ready. Each item is a command's text, or a mapping with `run` and `timeout`.
  labels: The nodes' labels.
  taints: The nodes' taints, each `key=value:Effect` or `key:Effect`.
Infra:
  firewall: Rules that allow traffic to the nodes. A pool has the cluster's rules and its own.
  securityGroups: Your own security groups, by name or ID, to attach to the nodes' ports.
  volumes: Cinder data volumes for the nodes. Each node gets its own volumes.
  metadata: Metadata for the servers and their volumes.
  tags: Tags for the servers. Volumes have them in the metadata key `tags`.
FirewallRule:
  port: The port that the firewall rule opens, or a range such as 30000-32767. An ICMP rule has no port.
  protocol: The firewall rule's protocol. The default is TCP.
  from: The source CIDRs that the firewall rule allows, as a list or a single CIDR. Required.
Volume:
  name: The data volume's name. A pool's volume replaces the cluster's volume with the same name.
  size: The data volume's size in GB. It can grow, but cannot shrink.
  type: The data volume's Cinder volume type.
  mount: The directory where the data volume is mounted. A blank volume is formatted with XFS. By default, the volume stays a raw disk.
File:
  path: The file's absolute path on the node.
  content: The file's text. It is sent in user-data, unless the file is secret.
  from: The path of a local file to copy to the node, instead of `content`. It is sent over SSH.
  mode: The file's mode, in octal. The default is "0644", or "0600" for a secret file.
  secret: Keeps the file out of user-data, plans, events and bundles.
Unit:
  name: The systemd unit's name with its type, such as backup.timer.
  content: The text of the systemd unit. Omit it for a unit that the image or kcl provides.
  enabled: Whether the systemd unit is enabled and started. By default, it is enabled if its content has an [Install] section.
  dropIns: Drop-in files that change the systemd unit.
DropIn:
  name: The drop-in file's name, which must end in .conf.
  content: The drop-in file's text.
Command:
  run: The command to run on the node. Without a `#!` line, `/bin/sh -e` runs it.
  timeout: The command's time limit, up to 24h. The default is 10m.
Mirrors:
  files: The URL of a file mirror, which serves `https://HOST/PATH` as `MIRROR/HOST/PATH`.
  registry: The URL of a registry mirror, which serves every container image.
  packages: The URL of a mirror of the operating system's packages. `{os}` in the URL stands for the operating system.
  ca: The PEM text of a CA certificate that nodes will trust.
Proxy:
  url: The HTTP proxy's URL.
  user: The user name for the HTTP proxy. The password comes from KCL_PROXY_PASSWORD.
  noProxy: The names and CIDRs that nodes reach without the proxy, in addition to the cluster's own.
Components:
  containerd: The version and source of containerd, the container runtime for Kubernetes.
  runc: The version and source of runc, the low-level runtime that containerd uses.
  cni: The version and source of the CNI plugins.
  etcd: The version and source of etcd, the data store of Kubernetes and flannel.
  flannel: The version and source of flanneld.
  docker: The version and source of Docker, the container runtime for Swarm.
  age: The version and source of age, which encrypts the snapshot copies in object storage.
  kubeadm: The source of the kubeadm binary, which has the cluster's Kubernetes version.
  kubelet: The source of the kubelet binary, which has the cluster's Kubernetes version.
  kubectl: The source of the kubectl binary, which has the cluster's Kubernetes version.
  coredns: The version of the CoreDNS image. By default, kubeadm chooses it.
  pause: The version of the pause image, for pod sandboxes. The default depends on the Kubernetes version.
  verify: The image of the test containers that verify a new cluster.
  cloudProvider: The version of the cloud controller manager, the Cinder CSI driver and the ingress controller.
  crictl: The version and source of crictl, the container runtime's command-line client. The default depends on the Kubernetes version. With an empty version, crictl is not installed.
  kubeRouter: The version of the kube-router image, which is the NetworkPolicy controller. The default depends on the Kubernetes version.
  metricsServer: The version of the metrics-server image. The default depends on the Kubernetes version.
  clusterAutoscaler: The version of the Cluster Autoscaler image. The default depends on the Kubernetes version.
  kcl: The path or HTTPS URL of the kcl binary that the agent runs, or of a release's .tar.gz. By default, kcl sends its own executable.
Release:
  version: The component's version.
Source:
  url: An alternative URL that serves the component's published file.
  sha256: The SHA-256 hash of the component's file, which is used instead of the publisher's checksum.
Tag:
  version: The version of the component's container image.
Image:
  image: The container image for the test containers. Any image that contains BusyBox works.
