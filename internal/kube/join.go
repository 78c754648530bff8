package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
)

const (
	// These two live in memory, and only while the node joins.
	joinDir       = "/run/kcl-join"
	joinConfig    = joinDir + "/kubeadm.yaml"
	discoveryFile = joinDir + "/discovery.conf"
	// tokenLifetime matters only if kcl dies before it has revoked the token.
	tokenLifetime = 15 * time.Minute
)

func (b Builder) join(m Machine, joinable *engine.Step) *engine.Step {
	joined := b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) {
		if has, err := m.SSH.Has(ctx, kubeletConf); err != nil || has {
			return engine.Done(""), err
		}
		old, err := api.node(ctx, m.Server)
		if err != nil {
			return engine.Verdict{}, err
		}
		if old != nil && old.Spec.ProviderID != m.Host().ProviderID() {
			return engine.Change("remove the Node of the server that this one replaces", func(ctx context.Context) error {
				return classify(api.CoreV1().Nodes().Delete(ctx, old.Name, *metav1.NewPreconditionDeleteOptions(string(old.UID))))
			}), nil
		}
		return engine.Change("join the cluster", func(ctx context.Context) error { return b.runJoin(ctx, api, m) }), nil
	})
	if joined = engine.Once(joined); b.Republish {
		joined = engine.Sequence(joined, b.rejoined(m))
	}
	runtime := b.runtime(m)
	return b.nodeStep(m, "join", "Join", engine.Sequence(joined, m.SSH.Running(kubeletUnit))).After(runtime, m.Networked, joinable)
}

// runJoin gives the node a token of its own, and takes it back afterwards.
func (b Builder) runJoin(ctx context.Context, api *API, m Machine) (err error) {
	if err := servesCRI(ctx, m); err != nil {
		return err
	}
	id, secret := strings.ToLower(rand.Text()[:6]), strings.ToLower(rand.Text()[:16])
	config, err := JoinConfig(b.Cluster, m.Host())
	if err != nil {
		return err
	}
	discovery, err := discoveryConfig(b.CA, id+"."+secret)
	if err != nil {
		return err
	}
	secrets := api.CoreV1().Secrets(metav1.NamespaceSystem)
	token, err := secrets.Create(ctx, joinToken(id, secret, m.Server), metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("make a join token: %w", classify(err))
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*callTimeout)
		defer cancel()
		revokeErr := classify(secrets.Delete(ctx, token.Name, metav1.DeleteOptions{}))
		_, removeErr := m.SSH.Sudo(ctx, "rm", "-rf", joinDir)
		err = errors.Join(err, revokeErr, removeErr)
	}()
	if err := m.SSH.Put(ctx, bootstrap.Secret(joinConfig, config), bootstrap.Secret(discoveryFile, discovery)); err != nil {
		return err
	}
	return m.SSH.RunUnitWatching(ctx, kubeletUnit, "kubeadm-join.service", kubeadmPath, "join", "--config", joinConfig)
}

func joinToken(id, secret, node string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"description":                    "kcl: for joining " + node,
			"token-id":                       id,
			"token-secret":                   secret,
			"expiration":                     time.Now().Add(tokenLifetime).UTC().Format(time.RFC3339),
			"usage-bootstrap-authentication": "true",
			"auth-extra-groups":              "system:bootstrappers:kubeadm:default-node-token",
		},
	}
}
