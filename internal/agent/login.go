package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// The agent tests its credential this often, so that `kcl status` shows a dead one before it is needed.
const loginTestInterval, failedLoginTestInterval = time.Hour, time.Minute

// cloudSettings returns the clouds.yaml entry with which the agent logs in, without its CA.
func cloudSettings(record state.Cluster) map[string]any {
	own, keystone := record.Agent.Credential, record.Agent.Keystone
	return map[string]any{
		"auth_type": "v3applicationcredential", "region_name": record.Cloud.Region, "interface": keystone.Interface, "verify": !keystone.Insecure,
		"auth": map[string]string{"auth_url": record.AgentAuthURL(), "application_credential_id": own.ID, "application_credential_secret": own.Secret},
	}
}

func cloudCA(record state.Cluster) string { return cmp.Or(record.CloudCA, record.Choices.Addons.CA) }

// environment writes a clouds.yaml from the state into the agent's home, and returns the environment that selects it.
func environment(config Config, record state.Cluster) (session.Env, error) {
	env, entry := config.Env, cloudSettings(record)
	if record.Agent.Credential.ID == "" {
		return env, failure.Refuse("Run `kcl apply` with the cluster's file.", "it has no cloud credential yet")
	}
	clouds, ca := filepath.Join(string(env.Home), "clouds.yaml"), filepath.Join(string(env.Home), "cloud-ca.pem")
	if cloudCA(record) != "" {
		entry["cacert"] = ca
	}
	text, err := json.Marshal(map[string]any{"clouds": map[string]any{record.Cloud.Entry: entry}})
	// These are named too, so that no file that the node happens to have in /etc/openstack is merged in.
	none := filepath.Join(string(env.Home), "none.yaml")
	variables := map[string]string{"OS_CLIENT_CONFIG_FILE": clouds, "OS_CLIENT_SECURE_FILE": none, "OS_CLIENT_VENDOR_FILE": none}
	env.Getenv, env.Logins = func(name string) string { return variables[name] }, nil
	env.Agent = session.AgentEnv{Node: config.Node, AuthURL: record.Cloud.AuthURL}
	return env, cmp.Or(err, state.WriteAtomic(clouds, text), state.WriteAtomic(ca, []byte(cloudCA(record))), state.WriteAtomic(none, []byte("clouds: {}\n")))
}

// logIn logs in to the cluster's project with the agent's credential.
func logIn(ctx context.Context, config Config, record state.Cluster) (*session.Project, error) {
	env, err := environment(config, record)
	if err != nil {
		return nil, err
	}
	switch project, err := env.At(record.Cloud).LogIn(ctx); {
	case credential.IsDead(err):
		return nil, failure.Refuse("Run `kcl rotate credential`.", "the cloud refuses its credential (%w)", err)
	case err != nil:
		return nil, failure.New(failure.Failed, "it cannot log in to the cloud: %w", err).
			WithFix("If the cloud is up, let the control plane reach it. auth-url under addons.cloudConfig.Global gives the nodes another address for Keystone.")
	default:
		return project, nil
	}
}

// loginTest remembers whether the agent could log in.
type loginTest struct {
	// tested is a digest of the settings that were tested.
	tested string
	next   time.Time
	err    error
}

// check logs in again if the last test is old, or was of other settings. It then passes on the version of the state that the cluster's lock records.
func (t *loginTest) check(ctx context.Context, config Config, record state.Cluster, learn func(state.Version)) error {
	if settings := spec.Digest([]any{cloudSettings(record), cloudCA(record)}); settings != t.tested || time.Now().After(t.next) {
		var project *session.Project
		if project, t.err = logIn(ctx, config, record); t.err == nil {
			lock, _ := project.ClusterLock(resource.OwnerOf(record)).Read(ctx) // Each operation reads it again, and reports a failure.
			learn(lock.State)
		}
		if t.tested, t.next = settings, time.Now().Add(loginTestInterval); t.err != nil {
			t.next = time.Now().Add(failedLoginTestInterval)
		}
	}
	return t.err
}

// expire makes the next check log in again.
func (t *loginTest) expire() { t.tested = "" }
