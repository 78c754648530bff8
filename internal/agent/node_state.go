package agent

import (
	"cmp"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/semver"

	"example.com/kcl/internal/executable"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/state"
)

// clientLifetime is half that of the certificate with which kcl calls the API.
const clientLifetime = 12 * time.Hour

const updateFix = "Run `kcl apply` with the cluster's file, which updates the agent."

// nodeState follows the copy of the cluster's state on the agent's node.
type nodeState struct {
	config Config
	// resignedAt is the version with which this agent has last given up the Lease. Only the leader uses it.
	resignedAt state.Version

	mu      sync.Mutex
	version string
	readAt  time.Time
	latest  snapshot
	err     error
}

// snapshot is one version of the state, in memory.
type snapshot struct {
	store   *state.Store
	version state.Version
	// api calls the API server on this node.
	api *kubeapi.Client
	// tooNew is the result of checkNotNewer, and busy that of checkNobodyIsBusy.
	tooNew, busy error
}

// current reads the copy again if it has changed. With an error, it returns the last version that could be read, if any.
func (s *nodeState) current() (snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	version, err := fs.ReadFile(s.config.Root, strings.TrimPrefix(node.CopyDir+node.VersionSuffix, "/"))
	if errors.Is(err, fs.ErrNotExist) {
		return s.latest, failure.New(failure.Failed, "this node has no copy of the cluster's state yet").WithFix("The node gets a copy when the cluster's creation finishes, or from any operation.")
	}
	if err == nil && (string(version) != s.version || time.Since(s.readAt) > clientLifetime) {
		s.version, s.readAt, s.err = string(version), time.Now(), s.load()
	}
	return s.latest, cmp.Or(err, s.err)
}

func (s *nodeState) readCopy() (state.Copy, error) {
	text, err := fs.ReadFile(s.config.Root, strings.TrimPrefix(path.Join(node.CopyDir, node.CopyFile), "/"))
	if err != nil {
		return state.Copy{}, err
	}
	found, err := state.ParseCopy("the copy of the state on "+s.config.Node, text)
	if err != nil {
		return found, failure.New(failure.Refused, "%w", err).WithFix(updateFix)
	}
	return found, nil
}

func (s *nodeState) load() error {
	found, err := s.readCopy()
	if err != nil {
		return err
	}
	store, err := s.config.Env.Home.Preview(found, found.Cluster().Cloud)
	if err != nil {
		return err
	}
	record := store.Cluster()
	address := store.Node(s.config.Node).Address
	if address == (netip.Addr{}) {
		return failure.New(failure.Refused, "cluster %s has no node %s", record.Name, s.config.Node).WithFix(updateFix)
	}
	api, err := kubeapi.Connect(address, record.Keys[state.KubernetesCA], s.config.Env.Drivers.Dial)
	if err == nil {
		s.latest = snapshot{store: store, version: found.Version(), api: api, tooNew: checkNotNewer(found, record), busy: checkNobodyIsBusy(record)}
	}
	return err
}

// install makes the node's copy the state in the agent's home. It keeps a home that descends from both the copy and the latest
// known version, since that may hold a server of which no node could be told.
func (s *nodeState) install(known state.Version) error {
	found, err := s.readCopy()
	if err != nil {
		return err
	}
	store, err := s.config.Env.Home.Preview(found, found.Cluster().Cloud)
	if err != nil {
		return err
	}
	if own, err := store.Replica().Read(); err == nil && own.Version() != found.Version() && own.Lineage.Covers(found.Version()) && own.Lineage.Covers(known) {
		return nil
	}
	if err := os.RemoveAll(store.Dir()); err != nil {
		return err
	}
	return store.Replica().Install(found)
}

// admit is asked once an operation holds the lock, when the state may be later than the one that the agent has decided on.
func admit(store *state.Store) error {
	return cmp.Or(checkStoreNotNewer(store), checkNobodyIsBusy(store.Cluster()))
}

func checkStoreNotNewer(store *state.Store) error {
	found, err := store.Replica().Read()
	if err != nil {
		return err
	}
	return checkNotNewer(found, store.Cluster())
}

// checkNotNewer refuses a state that a newer kcl has written, whose work this one could undo.
func checkNotNewer(found state.Copy, record state.Cluster) error {
	if own := executable.Version(); semver.Compare(record.Agent.KclVersion, own) > 0 {
		return failure.Refuse(updateFix, "it is kcl %s, and the cluster was last changed with kcl %s", own, record.Agent.KclVersion)
	}
	if err := found.CheckKnownFields(); err != nil {
		return failure.Refuse(updateFix, "the state is from a newer kcl (%w)", err)
	}
	return nil
}

// checkNobodyIsBusy refuses a cluster in which a person's operation is under way, or has been interrupted.
func checkNobodyIsBusy(record state.Cluster) error {
	switch {
	case !record.Spec.HasAgent():
		return failure.Refuse(updateFix, "the cluster's file no longer enables an agent")
	case !record.IsCreated():
		return failure.Refuse("Run its `kcl create` again.", "the cluster's creation has not finished")
	case record.PreviousFiles != nil || record.PreviousAccess != nil:
		return failure.Refuse("If it is no longer running, run it again.", "a `kcl apply` has not finished")
	case slices.ContainsFunc(record.Nodes().Members, func(m state.Member) bool { return m.RebootDue }):
		return failure.Refuse("If it is no longer running, run it again.", "a `kcl reboot` has not finished")
	case record.Rotation.IsUnderWay():
		return failure.Refuse("If it is no longer running, run it again. `kcl status` names it.", "a `kcl rotate` has not finished")
	case record.Nodes().Command == state.AgentCommand && !rollout.IsRestoring(record.Restore):
		return nil
	}
	if err := rollout.UnfinishedOperation(record); err != nil {
		return failure.New(failure.Refused, "%w", err)
	}
	return nil
}
