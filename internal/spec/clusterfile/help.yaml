# What each key of the cluster file means, by the Go type that declares it.
Cluster:
  apiVersion: The version of this format.
  kind: What the file describes.
  name: The cluster's name, of up to 48 of a-z, 0-9 and -. Required.
  cloud: The clouds.yaml entry. Without it, OS_CLOUD or the only entry.
  engine: The orchestrator.
  version: The release of Kubernetes. A minor release alone, such as 1.36, means its newest known patch.
  antiAffinity: Whether each pool is spread over hypervisors. With auto, it is where Nova and the quota allow it.
  deletionProtection: Stops `kcl delete`, whoever runs it.
  controlPlane: The nodes that run etcd and the API.
  workers: The pools of workers. With none, pods run on the control plane.
  autoRepair: Lets the agent start, restart, reboot and at last replace workers that stay down.
  agent: Settings of the agent, which runs on the control plane if a pool has `autoscale`, or `autoRepair` is on.
  identity: The cluster's own cloud credential.
  network: The nodes' network.
  access: Who can reach SSH and the API, and how.
  api: How the API is reached and run.
  loadBalancer: The load balancers of the API, Services and Ingresses.
  flannel: The containers' network.
  addons: What runs in the cluster beside Kubernetes' own components, and your own manifests.
  security: Protections of the API, its data and the nodes. In a cluster that was created before one of these keys existed, it is off until the file turns it on.
  reliability: Settings that keep a cluster working under load and over time. They too are off in an older cluster.
  backup: The snapshots that the control plane takes on a timer.
  mirrors: Where nodes download from, instead of the publishers' sites.
  proxy: The HTTP proxy for the nodes' downloads.
  registries: The mirrors, CA certificates and logins of registries of container images. Nodes pull from a host in this list as it says, and not from mirrors.registry.
  monitoring: Lets a Prometheus in the cluster scrape etcd, the scheduler, the controller manager and kube-proxy.
  components: The versions and sources of what nodes download.
  kubeadm: Added to kubeadm's ClusterConfiguration, v1beta4.
  kubelet: Added to the KubeletConfiguration.
  kubeProxy: Added to the KubeProxyConfiguration.
  containerd: Added to containerd's config.toml. If it holds a password or a token, it goes over SSH and not in user-data.
Machine:
  image: The name or ID of a stock image. Every pool needs one, its own or the cluster's.
  os: The image's operating system. Without it, kcl detects it from the image's properties and name.
  arch: The image's architecture. Without it, kcl detects it from the image's properties and name, and otherwise assumes amd64. A pool with its own image does not inherit it.
  flavor: The name or ID of a flavor. Every pool needs one, its own or the cluster's.
  serverType: Whether the flavor is a virtual machine, which is the default, or bare metal.
  zones: Availability zones, over which a pool's nodes are spread round-robin. A pool with an empty list inherits none.
  bootVolume: A root disk in Cinder. A size, a type or a flavor with no disk gives one.
BootVolume:
  size: The size in GB.
  type: One of Cinder's volume types.
  zone: One of Cinder's availability zones.
ControlPlane:
  count: 1, 3 or 5 nodes; for Swarm, 1 or 3.
Pool:
  name: The pool's name.
  count: Its number of nodes. For an autoscaled pool, only the size that it starts with, and by default `autoscale.min`.
  autoscale: Lets the Cluster Autoscaler resize the pool.
  floatingIPs: Gives each node a floating IP of its own. Only what `firewall` and `securityGroups` admit reaches it.
Autoscale:
  min: The fewest nodes, which may be 0.
  max: The most nodes.
  resources: Extended resources of each node, such as `nvidia.com/gpu`. The autoscaler needs them to grow a pool that has no node.
Agent:
  credential: A clouds.yaml entry with an application credential for the agent. Without it, kcl creates one.
  repairAfter: How long a worker must be down before it is repaired. Without it, 5m.
  repairsPerHour: How many repairs may begin within one hour. Without it, 3.
  autoscalerArgs: Further flags of the Cluster Autoscaler, without their leading dashes.
Identity:
  mode: The kind of credential. With auto, the first that is possible, but never none.
  trustee: The clouds.yaml entry of the user who gets the trust.
  trusteeAdmin: The clouds.yaml entry of a user who may create a trustee for each cluster.
  trusteeDomain: The domain in which those trustees are created.
  credential: The clouds.yaml entry that the mode supplied uses.
Network:
  external: The network of the router's gateway and the floating IP. Without it, the only external network.
  existing: A network to join, instead of creating one.
  additional: Networks on which every node gets an additional NIC.
  floatingIP: Whether the cluster gets a floating IP. Without it, kcl decides by the network.
  subnet: The CIDR of the nodes' addresses.
  services: The CIDR of Kubernetes' Services.
  dns: DNS servers for the subnet that kcl creates. Without it, the nodes use the cloud's own, which some clouds lack.
  ntp: Time servers. Without it, the image's own.
Access:
  allowedCIDRs: The CIDRs that can reach SSH and the API. Without it, everyone.
  sshKeys: Your own public keys, for the image's login user. `kcl recover` needs one. Without the key, a new cluster gets your default key from ~/.ssh; with an empty list, none.
  bastion: An SSH server of yours, through which kcl reaches the cluster.
Bastion:
  host: Its name, its address, or a Host alias in your ~/.ssh/config.
  port: Its port. The default comes from ~/.ssh/config, or is 22.
  user: The user to log in as. The default comes from ~/.ssh/config, or is your own name.
  identityFile: The path of a private key, or of the public half of a key in your agent. The default is the keys that ssh would use.
  hostKey: Its public key. Without it, your known_hosts must list the key or its CA.
API:
  endpoint: The kind of endpoint in front of a control plane of several nodes.
  address: A floating IP that you already have, for the API and SSH. `kcl delete` keeps it. Without the key, the cluster gets one of its own.
  extraSANs: Additional names and addresses for the API's certificate.
  extraArgs: The API server's flags, by name.
  oidc: An OpenID Connect provider whose tokens the API server accepts. `kcl kubeconfig --oidc` writes a kubeconfig for it.
OIDC:
  issuerURL: The provider's issuer. Required.
  clientID: The ID of a public client, under which the provider knows the cluster. Required.
  ca: The PEM text of the provider's CA certificate, if that is private.
  usernameClaim: The claim that names the user. Without it, `sub`.
  usernamePrefix: What precedes each user's name, or `-` for nothing. Without it, the issuer and `#`, except for the claim `email`.
  groupsClaim: The claim that lists the user's groups.
  groupsPrefix: What precedes each group's name, or `-` for nothing. Without it, `oidc:`.
  scopes: The scopes that a kubeconfig asks for in addition to `openid`, such as `email` and `groups`.
PoolSettings:
  kubelet: Added to the cluster's `kubelet`, for this pool's nodes.
  containerd: Added to the cluster's `containerd`, for this pool's nodes.
Registry:
  host: The host as images' names have it, such as `docker.io` or `registry.example.org:5000`.
  mirrors: URLs that are tried in order, before the host itself. A mirror that needs a CA certificate or a login gets an item of its own.
  ca: The PEM text of its CA certificate.
  user: The user to log in as.
  passwordFile: The path of a local file that holds the password.
  passwordEnv: The name of an environment variable that holds the password.
Chart:
  name: The release's name.
  chart: The chart's name in `repo`. Without `repo`, an `oci://` reference, the URL of an archive, or a local path.
  repo: The URL of a chart repository.
  version: The chart's version. Required for a chart from a repository or a registry.
  namespace: The release's namespace, which is created if it is missing. Without it, `default`.
  values: The chart's values.
LoadBalancer:
  provider: An Octavia provider. Without it, the best that the cloud has.
Flannel:
  network: The CIDR of the containers' addresses.
  subnetLen: The prefix length of each node's subnet.
  backend: How packets pass between nodes.
  etcdPrefix: Where flannel's keys are in etcd. FLANNEL_ETCD_PREFIX sets it too.
  etcdEndpoints: The addresses of an external etcd. FLANNEL_ETCD_ENDPOINTS sets them too.
  etcdCAFile: The path of that etcd's CA certificate.
  etcdCertFile: The path of a client certificate for that etcd.
  etcdKeyFile: The path of that certificate's key.
Addons:
  cloudController: OpenStack's cloud controller. Without the key, on where the cluster has a credential and the cloud can serve it.
  cinderCSI: Cinder's volume driver, with the same default.
  storageClasses: StorageClasses for Cinder CSI, in addition to `cinder`. An item with that name changes the built-in class.
  networkPolicy: Enforces NetworkPolicy objects, with kube-router's policy controller beside flannel.
  metricsServer: metrics-server, which `kubectl top` and the HorizontalPodAutoscaler need.
  clusterAutoscaler: The Cluster Autoscaler. Without the key, on if a pool has `autoscale`.
  ingress: The ingress controller.
  cloudConfig: Sections and keys that override the cloud.conf that kcl creates.
  charts: Helm releases, which your own `helm` installs in order, before the manifests are applied.
  manifests: Your own objects. Each item is the path of a file or a directory, the objects' text, or one of these keys.
StorageClass:
  name: The name that claims ask for.
  type: One of Cinder's volume types. Without it, Cinder's default.
  zone: One of Cinder's availability zones. Without it, the zone of the pod's node where Cinder has that.
  default: Makes this the default class, in place of `cinder`.
  reclaimPolicy: What happens to a volume when its claim is deleted. Without it, the volume is deleted.
Manifest:
  from: The path of a local file, or of a directory of YAML and JSON files.
  content: The objects, as YAML.
Security:
  encryptSecrets: Encrypts Secrets in etcd, and so in snapshots. The key is in the cluster's state.
  audit: Keeps a size-limited audit log on each control-plane node, without the contents of Secrets.
  podSecurity: The Pod Security Standard for namespaces with no label of their own. `warn` only warns of pods that violate baseline.
  restrictAnonymous: Lets anonymous callers reach only the API server's health endpoints.
  verifyKubelets: Gives kubelets serving certificates from the cluster's CA, and has the API server verify them.
  harden: Has sshd accept only keys, turns profiling off, tightens file modes, and runs etcd as its own user.
Reliability:
  reserveResources: Keeps some of each node's CPU and memory from pods, according to its size.
  gracefulShutdown: Has a node that shuts down stop its pods first, and an API server that stops end its watches.
  spreadDNS: Spreads CoreDNS's replicas over nodes, and gives them a PodDisruptionBudget.
  maintainEtcd: Gives etcd a larger quota and corruption checks, and defragments it on a timer.
  rotateLogs: Rotates the logs of a swarm's containers.
  upstreamControllerRate: Keeps Kubernetes' own limit on the controller manager's API requests, which kcl otherwise raises to 100 a second.
  upstreamDNSProbe: Keeps kubeadm's readiness probe of CoreDNS, every 10 seconds. Otherwise CoreDNS is probed every second.
Backup:
  disabled: Stops the timer. The snapshots that exist stay.
  every: The interval, from 1m to 720h. Without it, 6h.
  keep: How many snapshots each node keeps. Without it, 8.
  objectStorage: Encrypted copies in Swift.
ObjectStorage:
  container: The container, which is created if it is missing.
  recipients: The age or SSH public keys that copies are encrypted to.
  keep: How many copies are kept.
  endpoint: The scheme and host at which nodes reach Swift, if those are not the catalog's.
Custom:
  files: Your own files.
  units: Your own systemd units, and changes to others.
  preBootstrap: Commands to run before kcl installs its components. Each item is a command's text, or these keys.
  postBootstrap: Commands to run once the node is ready, in the same form.
  labels: The nodes' labels.
  taints: The nodes' taints, each `key=value:Effect` or `key:Effect`.
Infra:
  firewall: Rules that admit traffic to the nodes. A pool has the cluster's and its own.
  securityGroups: Your own security groups, by name or ID, to put on the nodes' ports.
  volumes: Data disks from Cinder, of which each node gets its own.
  metadata: Metadata for the servers and their volumes.
  tags: Tags for the servers. Volumes have them in the metadata key `tags`.
FirewallRule:
  port: A port, or a range such as 30000-32767. ICMP has none.
  protocol: The protocol. Without it, TCP.
  from: The CIDRs that are admitted. A single one needs no list. Required.
Volume:
  name: The volume's name. A pool's volume replaces the cluster's of that name.
  size: The size in GB. It can grow, and never shrink.
  type: One of Cinder's volume types.
  mount: Where it is mounted, with XFS if it is blank. Without the key, it stays a raw disk.
File:
  path: An absolute path on the node.
  content: The text. It is in user-data, unless the file is secret.
  from: A local file, instead of content. It goes over SSH.
  mode: In octal. Without it, "0644", or "0600" for a secret file.
  secret: Keeps the file out of user-data, plans, events and bundles.
Unit:
  name: With its type, such as backup.timer.
  content: The unit. Leave it out for a unit that the image or kcl provides.
  enabled: Whether it is enabled and started. Without the key, it is if its content has [Install].
  dropIns: Files that change the unit.
DropIn:
  name: It ends in .conf.
  content: The text.
Command:
  run: The command. Without a `#!` line, `/bin/sh -e` runs it.
  timeout: Up to 24h. Without it, 10m.
Mirrors:
  files: Serves `https://HOST/PATH` as `MIRROR/HOST/PATH`.
  registry: Serves every image.
  packages: Serves the operating system's packages. `{os}` in it stands for the operating system.
  ca: The PEM text of a CA certificate that nodes will trust.
Proxy:
  url: Its address.
  user: Its user. The password comes from KCL_PROXY_PASSWORD.
  noProxy: Names and CIDRs that are reached directly, in addition to the cluster's own.
Components:
  containerd: Kubernetes' container runtime.
  runc: The low-level runtime that containerd uses.
  cni: The CNI plugins.
  etcd: The store of Kubernetes and flannel.
  flannel: flanneld.
  docker: Swarm's runtime.
  age: Encrypts the copies in object storage.
  kubeadm: It has the cluster's version.
  kubelet: It has the cluster's version.
  kubectl: It has the cluster's version.
  coredns: Without it, kubeadm's choice.
  pause: The image of pods' sandboxes. The default depends on the Kubernetes version.
  verify: The image of the containers that verify a new cluster.
  cloudProvider: The cloud controller, Cinder's driver and the ingress controller.
  crictl: The command-line client of the container runtime. The default depends on the Kubernetes version, and an empty version means none.
  kubeRouter: The image of the NetworkPolicy controller. Without a version, the one that suits the Kubernetes version.
  metricsServer: metrics-server's image, with the same default.
  clusterAutoscaler: The Cluster Autoscaler's image, with the same default.
  kcl: The path or HTTPS address of the binary that the agent runs, or of a release's .tar.gz. Without it, kcl sends its own executable.
Release:
  version: The release.
Source:
  url: Another place that serves the publisher's file.
  sha256: The file's hash, instead of the publisher's.
Tag:
  version: The image's version.
Image:
  image: Any image that holds BusyBox.
