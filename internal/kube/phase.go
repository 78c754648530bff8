package kube

import (
	"context"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
)

// Phase checks one phase of kubeadm init by what it leaves behind, so that an
// interrupted run goes on from where it stopped.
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

// localPhase is a phase that makes files from kubeadm's config. It notes which
// config it ran with, and runs again for another, after removing the stale files.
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

// RunPhase runs kubeadm as a unit, so that what it prints is in the node's journal.
func RunPhase(ctx context.Context, m Machine, name string, flags ...string) error {
	unit := "kubeadm-" + strings.ReplaceAll(strings.TrimSuffix(name, " all"), " ", "-") + ".service"
	return m.SSH.Units.Run(ctx, unit, append(strings.Fields(kubeadm.Binary+" init phase "+name+" --config "+kubeadm.InitConfigFile), flags...)...)
}

func hasFiles(m Machine, paths ...string) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) { return m.SSH.Files.Has(ctx, paths...) }
}
