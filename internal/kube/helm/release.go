package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/state"
)

const (
	// waitTimeout is how long helm waits for a release's objects, and for each of its hooks.
	waitTimeout = 10 * time.Minute
	// StepTimeout also allows for the chart's download, and for a hook on either side.
	StepTimeout = 3*waitTimeout + 5*time.Minute
)

// revision is the latest revision of a release, as Helm keeps it in a Secret. It is the zero value if there is none.
type revision struct {
	secret              string
	status, description string
}

func latestRevision(ctx context.Context, api *kubeapi.Client, release state.Release) (revision, error) {
	list, err := api.Core.Secrets(release.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status!=superseded,name=" + release.Name})
	if err != nil || len(list.Items) == 0 {
		return revision{}, kubeapi.Classify(err)
	}
	number := func(s corev1.Secret) int {
		n, _ := strconv.Atoi(s.Labels["version"]) // Helm writes it.
		return n
	}
	latest := slices.MaxFunc(list.Items, func(a, b corev1.Secret) int { return cmp.Compare(number(a), number(b)) })
	var record struct{ Info struct{ Description string } }
	text, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(latest.Data["release"])))
	if err == nil {
		err = json.NewDecoder(text).Decode(&record)
	}
	if err != nil {
		return revision{}, fmt.Errorf("read Helm's Secret %s/%s: %w", release.Namespace, latest.Name, err)
	}
	return revision{secret: latest.Name, status: latest.Labels["status"], description: record.Info.Description}, nil
}

// Installed checks that the chart's release is deployed as the cluster file says. isOwn says that kcl has installed
// it before, and record is called before helm is.
func (c Client) Installed(chart Chart, isOwn bool, record func() error) kubeapi.CheckFunc {
	release := ReleaseOf(chart.Chart)
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		latest, err := latestRevision(ctx, api, release)
		verb := "upgrade "
		switch {
		case err != nil:
			return engine.Verdict{}, err
		case latest.status == "deployed" && latest.description == chart.description:
			return engine.Done(""), record()
		case latest.secret != "" && !isOwn && !strings.HasPrefix(latest.description, ownDescription):
			return engine.Verdict{}, failure.New(failure.Refused, "%s exists, and kcl did not install it", release).
				WithFix("Give the item another name, or uninstall that release. To let kcl manage it, which replaces its values, upgrade it once with `--description '%s'`.", ownDescription)
		case strings.HasPrefix(latest.status, "pending"):
			// helm itself refuses to continue, since it cannot know whether that run is still alive.
			return engine.Verdict{}, failure.New(failure.Refused, "%s is %s, so another helm process is changing it or was killed", release, latest.status).
				WithFix("If none is running, run `kubectl -n %s delete secret %s`. Then run the same command again.", release.Namespace, latest.secret)
		case latest.secret == "":
			verb = "install "
		}
		return engine.Change(verb+release.String(), func(ctx context.Context) error { return c.upgrade(ctx, chart) }).
			Prepared(func(context.Context) error { return record() }), nil
	}
}

// upgrade passes the values on standard input, so that they are in no file and on no command line.
func (c Client) upgrade(ctx context.Context, chart Chart) error {
	values, err := json.Marshal(chart.Values.Over(nil))
	if err != nil {
		return err
	}
	args := []string{"upgrade", "--install", "--create-namespace", "--reset-values", "--values=-", "--description=" + chart.description}
	if chart.Repo != "" {
		args = append(args, "--repo="+chart.Repo)
	}
	if chart.Version != "" {
		args = append(args, "--version="+chart.Version)
	}
	return c.run(ctx, ReleaseOf(chart.Chart), values, args, chart.source)
}

// Uninstalled checks that the cluster does not have a release.
func (c Client) Uninstalled(release state.Release) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		if latest, err := latestRevision(ctx, api, release); err != nil || latest.secret == "" {
			return engine.Done("removed"), err
		}
		return engine.Destroy(release.String(), "uninstall "+release.String(), func(ctx context.Context) error {
			return c.run(ctx, release, nil, []string{"uninstall"})
		}), nil
	}
}
