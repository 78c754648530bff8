# containerd's config.toml, versions 2 and 3. Plugins and their keys differ between releases, so those tables also accept other keys.
cgroup: {path: string}
debug: {address: string, format: string, gid: int64, level: string, log_trace_id: bool, uid: int64}
disabled_plugins: [string]
grpc: {address: string, gid: int64, max_recv_message_size: int64, max_send_message_size: int64, uid: int64, "*": any}
imports: [string]
metrics: {address: string, grpc_histogram: bool}
oom_score: int64
plugin_dir: string
proxy_plugins: {"*": {address: string, capabilities: [string], exports: {"*": string}, platform: string, type: string}}
required_plugins: [string]
root: string
state: string
stream_processors: {"*": {accepts: [string], args: [string], env: [string], path: string, returns: string}}
temp: string
timeouts: {"*": duration}
ttrpc: {address: string, gid: int64, uid: int64}
version: any

plugins:
  "*": any

  io.containerd.cri.v1.images: &images
    "*": any
    disable_snapshot_annotations: bool
    discard_unpacked_layers: bool
    image_pull_progress_timeout: duration
    max_concurrent_downloads: int64
    pinned_images: {"*": string}
    registry:
      auths:
        "*": &auth {auth: string, identitytoken: string, password: string, username: string}
      config_path: string
      configs: {"*": {auth: *auth, tls: any}}
      headers: {"*": [string]}
      mirrors: {"*": {endpoint: [string]}}
    snapshotter: string
    use_local_image_pull: bool

  io.containerd.cri.v1.runtime: &runtime
    "*": any
    cdi_spec_dirs: [string]
    cni: {bin_dir: string, bin_dirs: [string], conf_dir: string, max_conf_num: int64, "*": any}
    containerd:
      "*": any
      default_runtime_name: string
      runtimes:
        "*":
          "*": any
          container_annotations: [string]
          options: {BinaryName: string, SystemdCgroup: bool, "*": any}
          pod_annotations: [string]
          privileged_without_host_devices: bool
          runtime_path: string
          runtime_type: string
    device_ownership_from_security_context: bool
    disable_apparmor: bool
    disable_hugetlb_controller: bool
    enable_cdi: bool
    enable_criu: bool
    enable_selinux: bool
    enable_unprivileged_icmp: bool
    enable_unprivileged_ports: bool
    max_container_log_line_size: int64
    restrict_oom_score_adj: bool

  # In containerd 1.x, this one plugin has the settings of both.
  io.containerd.grpc.v1.cri:
    <<: [*images, *runtime]
    sandbox_image: string
    stream_server_port: string
    systemd_cgroup: bool
