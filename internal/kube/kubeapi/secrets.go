package kubeapi

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/kcl/internal/failure"
)

const rewritesAtOnce = 8

// RewriteSecrets has the API server store each Secret again, with its active key. It tries all of them even if one fails.
func (a *Client) RewriteSecrets(ctx context.Context, secrets []string) error {
	var group errgroup.Group
	group.SetLimit(rewritesAtOnce)
	for _, secret := range secrets {
		group.Go(failure.Guarded(func() error { return a.rewriteSecret(ctx, secret) }))
	}
	return group.Wait()
}

// rewriteSecret sends back exactly the bytes that it read, so that fields which this client does not know survive.
func (a *Client) rewriteSecret(ctx context.Context, secret string) error {
	namespace, name, _ := strings.Cut(secret, "/")
	call := func(verb string, body []byte) ([]byte, error) {
		result := a.Core.RESTClient().Verb(verb).Namespace(namespace).Resource("secrets").Name(name).
			SetHeader("Accept", "application/json").SetHeader("Content-Type", "application/json").Body(body).Do(ctx)
		reply, _ := result.Raw() // Error has the server's message, which Raw's error lacks.
		return reply, result.Error()
	}
	body, err := call(http.MethodGet, nil)
	if err == nil {
		_, err = call(http.MethodPut, body)
	}
	// A Secret that was changed or deleted meanwhile is no longer stored with the old key.
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("rewrite the Secret %s: %w", secret, Classify(err))
}
