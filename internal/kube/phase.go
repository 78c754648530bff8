package kube

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
)

// Phase checks one phase of kubeadm init by its results, so that an interrupted run resumes where it stopped.
func Phase(m Machine, name string, isDone func(context.Context) (bool, error), flags ...string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if done, err := isDone(ctx); err != nil || done {
			return engine.Done(""), err
		}
		return engine.Change("run kubeadm's phase "+name, func(ctx context.Context) error {
			return RunPhase(ctx, m, name, flags...)
		}), nil
	}
}

// localPhase checks a phase that generates files from kubeadm's config. It keeps a copy of the config that it
// ran with. When the config changes, it removes the stale files and runs again.
func localPhase(m Machine, name string, hasOutput func(context.Context) (bool, error), stale ...string) engine.Check {
	configCopy := phaseConfigCopy(strings.Fields(name)[0])
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		current, err := m.SSH.Files.Same(ctx, kubeadm.InitConfigFile, configCopy)
		if err == nil && current {
			current, err = hasOutput(ctx)
		}
		if err != nil || current {
			return engine.Done(""), err
		}
		return engine.Change("run kubeadm's phase "+name, func(ctx context.Context) error {
			_, err := m.SSH.Sudo(ctx, append([]string{"rm", "-f", configCopy}, stale...)...)
			if err == nil {
				err = RunPhase(ctx, m, name)
			}
			if err == nil {
				_, err = m.SSH.Sudo(ctx, "cp", "-p", kubeadm.InitConfigFile, configCopy)
			}
			return err
		}), nil
	})
}

// RunPhase runs a phase of kubeadm init as a systemd unit, so that its output is in the node's journal.
func RunPhase(ctx context.Context, m Machine, name string, flags ...string) error {
	unit := "kubeadm-" + strings.ReplaceAll(strings.TrimSuffix(name, " all"), " ", "-") + ".service"
	return m.SSH.Units.Run(ctx, unit, append(strings.Fields(kubeadm.Binary+" init phase "+name+" --config "+kubeadm.InitConfigFile), flags...)...)
}

func hasFiles(m Machine, paths ...string) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) { return m.SSH.Files.Has(ctx, paths...) }
}

// Checks look for these files to tell how far a node's setup has come.
const (
	kubeletConf    = kubeadm.ConfigDir + "kubelet.conf"
	frontProxyCert = kubeadm.PKIDir + "front-proxy-client.crt"
	rootKubeconfig = "/root/.kube/config"
)

func certFiles() []string {
	return []string{kubeadm.PKIDir + "apiserver.crt", kubeadm.PKIDir + "apiserver-kubelet-client.crt", frontProxyCert}
}

func kubeconfigFiles() []string {
	return []string{kubeadm.ConfigDir + "admin.conf", kubeadm.ConfigDir + "super-admin.conf", kubeletConf, kubeadm.ConfigDir + "controller-manager.conf", kubeadm.ConfigDir + "scheduler.conf"}
}

func manifestFiles() (paths []string) {
	for _, c := range kubeadm.Components() {
		paths = append(paths, c.Manifest())
	}
	return paths
}

func kubeletFiles() []string {
	return []string{"/var/lib/kubelet/config.yaml", kubeletFlagsFile}
}

// phaseConfigCopy is the path of a copy of the config with which a phase last ran.
func phaseConfigCopy(phase string) string { return "/var/lib/kcl/kubeadm-" + phase + ".yaml" }

// CheckedFiles lists the files that the checks of a node look for.
func CheckedFiles(controlPlane bool) []string {
	if !controlPlane {
		return []string{kubeletConf}
	}
	var security []string
	for _, file := range kubeadm.SecurityFiles() {
		security = append(security, file, lastGoodDir+file)
	}
	return slices.Concat(security, certFiles(), kubeconfigFiles(), manifestFiles(), kubeletFiles(),
		[]string{rootKubeconfig, kubeadm.KubeletClientCertFile, phaseConfigCopy("certs"), phaseConfigCopy("control-plane"), phaseConfigCopy("kubelet-start")})
}
