package apply

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

// Whereabouts says what is known of the cluster that a file describes.
type Whereabouts int

const (
	// Absent is a cluster that the cloud does not have, or whose create this machine has begun and not finished.
	Absent Whereabouts = iota
	// Created is a cluster whose state is on this machine.
	Created
	// Elsewhere is a cluster that the cloud has, and whose state is not on this machine.
	Elsewhere
	// UnfinishedElsewhere is such a cluster whose create has not finished, so that no node may have its state.
	UnfinishedElsewhere
)

// Locate looks for a file's cluster on this machine and in the cloud. It returns an environment that selects that cluster.
func Locate(ctx context.Context, env session.Env, doc clusterfile.Document) (_ session.Env, found Whereabouts, err error) {
	if env, err = selectByFile(env, doc); err != nil {
		return env, found, err
	}
	op, err := operation.Find(ctx, env, plan.Apply, true, func(f *operation.Finder) error {
		if f.State != nil {
			if f.State.Cluster().IsCreated() {
				found = Created
			}
			return nil
		}
		clusters, err := f.Project.ListOwned(ctx, f.Op.Plan.Cluster, resource.Scope{})
		for id := range clusters {
			// A cluster gets its lock when its create finishes.
			hasLock, err := f.Project.ClusterLock(resource.Owner{Name: f.Op.Plan.Cluster, ID: id}).Exists(ctx)
			if found = Elsewhere; err != nil || hasLock {
				return err
			}
			found = UnfinishedElsewhere
		}
		return err
	})
	if err != nil {
		return env, found, err
	}
	return env, found, op.Close()
}

// RefuseUnrecoverable refuses to create a cluster whose state a later run could not fetch. identityFile may be empty.
func RefuseUnrecoverable(env session.Env, file *spec.Cluster, identityFile string) error {
	const fix = "Put the job's public SSH key in access.sshKeys. For a cluster that only this machine manages, use `kcl create`."
	if len(file.Access.SSHKeys) == 0 {
		return failure.Refuse(fix, "access.sshKeys is empty, so a later run could not fetch the cluster's state")
	} else if identityFile == "" {
		return nil
	}
	load, err := node.UserKeys(env.Getenv, identityFile, env.AskPassword)
	if err != nil {
		return err
	}
	keys, release := load()
	defer release()
	for _, key := range keys {
		if slices.ContainsFunc(file.Access.SSHKeys, func(line string) bool { return strings.Contains(line, pki.PublicKeyText(key.PublicKey())) }) {
			return nil
		}
	}
	return failure.Refuse(fix, "access.sshKeys lacks the key %s, so a later run could not fetch the cluster's state with it", identityFile)
}
