# A pool of GPU nodes beside ordinary workers. Its image must have NVIDIA's driver and container toolkit.
# Pods also need NVIDIA's device plugin, which addons.charts or addons.manifests can install.
apiVersion: kcl/v1
kind: Cluster
name: training
image: ubuntu-24.04
flavor: m1.large
workers:
  - name: default
    count: 2
  - name: gpu
    count: 2
    image: ubuntu-24.04-nvidia
    flavor: g1.large
    labels: {nvidia.com/gpu.present: "true"}
    taints: ["nvidia.com/gpu=present:NoSchedule"]
    tags: [gpu]
    volumes:
      - {name: images, size: 200, mount: /var/lib/containerd}
      - {name: datasets, size: 500, mount: /srv/datasets}
    kubelet:
      cpuManagerPolicy: static
      topologyManagerPolicy: best-effort
    containerd:
      plugins:
        io.containerd.cri.v1.runtime:
          containerd:
            default_runtime_name: nvidia
            runtimes:
              nvidia:
                runtime_type: io.containerd.runc.v2
                options: {BinaryName: /usr/bin/nvidia-container-runtime, SystemdCgroup: true}
