package resource

import (
	"context"
	"path"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/keymanager/v1/secrets"

	"example.com/kcl/internal/cloud"
)

// secretListTimeout is short because few clusters have secrets, and a Barbican that is down must not hold up the deletion of the others.
const secretListTimeout = 15 * time.Second

// secretCache holds Barbican's secrets. The ingress controller stores an Ingress's TLS key there, and names it as it does a load balancer.
func secretCache(s *cloud.Session) *Cache[secrets.Secret] {
	return &Cache[secrets.Secret]{
		Kind: Kind{Name: KindSecret, Service: Barbican},
		List: func(ctx context.Context) ([]secrets.Secret, error) {
			client, err := s.KeyManager()
			if client == nil {
				return nil, err
			}
			ctx, cancel := context.WithTimeout(ctx, secretListTimeout)
			defer cancel()
			return ListAll(ctx, secrets.List(client, secrets.ListOpts{Limit: 100}), secrets.ExtractSecrets)
		},
		Label: func(secret secrets.Secret) Label { return Label{ID: path.Base(secret.SecretRef), Name: secret.Name} },
		Remove: func(ctx context.Context, id string) error {
			client, err := s.KeyManager()
			if client == nil {
				return err
			}
			return secrets.Delete(ctx, client, id).Err
		},
	}
}
