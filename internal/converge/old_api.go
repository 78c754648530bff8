package converge

import (
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/orchestrator"
)

// These forms go when their last callers have moved to the methods of Hosts.

func ContactSteps(b Builder, s, g []*engine.Step) []*engine.Step        { return b.Contact(s, g) }
func PrepareSteps(b Builder, c, a []*engine.Step) []orchestrator.Member { return b.Prepare(c, a) }
func DownloadsStep(b Builder, n inventory.Node) *engine.Step            { return b.Downloads(n) }
func SecretsStep(b Builder, n inventory.Node) *engine.Step              { return b.Secrets(n) }
func RollingRestart(b Builder, r []*engine.Step, a ...*engine.Step) []*engine.Step {
	return b.RollingRestart(r, a...)
}
func SetUpCopies(b Builder, a []*engine.Step) []*engine.Step         { return b.SetUpCopies(a) }
func EtcdRuns(b Builder, n inventory.Node) *engine.Step              { return b.Etcd().Runs(n) }
func EtcdRoles(b Builder) *engine.Step                               { return b.Etcd().Roles() }
func (b Builder) EtcdStep(id, t string, c engine.Check) *engine.Step { return b.Etcd().Step(id, t, c) }
func SeedFlannel(b Builder) *engine.Step                             { return b.Flannel().Seed() }
func FlanneldStep(b Builder, n inventory.Node) *engine.Step          { return b.Flannel().Daemon(n) }
func PreBootstrapChecks(b Builder, n inventory.Node) ([]engine.Check, time.Duration) {
	return UserSetup(b.Clients, n)
}
func AddonSettings(b Builder) kubeaddons.Installer {
	return AddonInstaller(b.Graph, b.Clients, b.checked.Site, b.checked.Identity)
}
