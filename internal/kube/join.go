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
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/state"
)

const (
	joinConfigFile = kubeadm.JoinDir + "/kubeadm.yaml"
	// tokenLifetime matters only if kcl dies before it has revoked the token.
	tokenLifetime = 15 * time.Minute
)

func (b Builder) join(m Machine, joinable *engine.Step) *engine.Step {
	joined := b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		if has, err := m.SSH.Files.Has(ctx, kubeletConf); err != nil || has {
			return engine.Done(""), err
		}
		old, err := api.Node(ctx, m.Server)
		if err != nil {
			return engine.Verdict{}, err
		}
		if old != nil && old.Spec.ProviderID != m.Host().ProviderID() {
			return engine.Change("remove the Node of the server that this one replaces", api.DeleteNode(old)), nil
		}
		return engine.Change("join the cluster", func(ctx context.Context) error { return b.runJoin(ctx, api, m) }), nil
	})
	if joined = engine.Once(joined); b.Republish {
		joined = engine.Sequence(joined, b.rejoined(m))
	}
	runtime := b.runtime(m)
	return m.Step(b.Graph, "join", "Join", engine.Sequence(joined, m.SSH.Units.Running(kubeadm.KubeletUnit))).
		Reaches(state.WorkerJoined).After(runtime, m.Networked, joinable)
}

// runJoin joins the node with a bootstrap token of its own, and revokes the token afterwards.
func (b Builder) runJoin(ctx context.Context, api *kubeapi.Client, m Machine) (err error) {
	if err := servesCRI(ctx, m); err != nil {
		return err
	}
	id, secret := strings.ToLower(rand.Text()[:6]), strings.ToLower(rand.Text()[:16])
	config, err := kubeadm.JoinConfig(b.Cluster, m.Host())
	if err != nil {
		return err
	}
	discovery, err := discoveryConfig(b.CA, id+"."+secret)
	if err != nil {
		return err
	}
	secrets := api.Core.Secrets(metav1.NamespaceSystem)
	token, err := secrets.Create(ctx, joinToken(id, secret, m.Server), metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("create a join token: %w", kubeapi.Classify(err))
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*kubeapi.CallTimeout)
		defer cancel()
		revokeErr := kubeapi.Classify(secrets.Delete(ctx, token.Name, metav1.DeleteOptions{}))
		_, removeErr := m.SSH.Sudo(ctx, "rm", "-rf", kubeadm.JoinDir)
		err = errors.Join(err, revokeErr, removeErr)
	}()
	if err := m.SSH.Files.Put(ctx, bootstrap.Secret(joinConfigFile, config), bootstrap.Secret(kubeadm.DiscoveryFile, discovery)); err != nil {
		return err
	}
	return m.SSH.Units.RunWatching(ctx, kubeadm.KubeletUnit, "kubeadm-join.service", kubeadm.Binary, "join", "--config", joinConfigFile)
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

// discoveryConfig returns the kubeconfig with which a joining node authenticates by its token.
func discoveryConfig(ca, token string) (string, error) {
	config := clientapi.NewConfig()
	config.Clusters["cluster"] = &clientapi.Cluster{Server: "https://" + kubeadm.APIEndpoint(), CertificateAuthorityData: []byte(ca)}
	config.AuthInfos["node"] = &clientapi.AuthInfo{Token: token}
	config.Contexts["cluster"] = &clientapi.Context{Cluster: "cluster", AuthInfo: "node"}
	config.CurrentContext = "cluster"
	text, err := clientcmd.Write(*config)
	return string(text), err
}
