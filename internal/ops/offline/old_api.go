package offline

import (
	"context"

	"example.com/kcl/internal/mirror"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
)

// ListDownloads and AddKubeadmImages go when their last caller has moved to FindDownloads.
func ListDownloads(env session.Env, file clusterfile.Document, architectures []string) (*Downloads, error) {
	return &Downloads{List: mirror.List{Architectures: architectures}}, nil
}

// AddKubeadmImages completes the list.
func (d *Downloads) AddKubeadmImages(ctx context.Context, env session.Env, file clusterfile.Document, binary string) error {
	found, err := FindDownloads(ctx, env, file, d.Architectures, binary)
	if err == nil {
		*d = *found
	}
	return err
}
