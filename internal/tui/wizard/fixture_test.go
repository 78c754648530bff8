package wizard

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func named(name string) choose.Offered {
	return choose.Offered{Named: state.Named{ID: "id-of-" + name, Name: name}, Ref: name}
}

// fixedCloud has two regions and many images, and the real checks of a file.
type fixedCloud struct {
	*create.Guide
	offer create.Offer
}

func newFixedCloud(t testing.TB) *fixedCloud {
	guide, err := create.NewGuide(session.Env{Getenv: func(string) string { return "" }}, "")
	if err != nil {
		t.Fatal(err)
	}
	o := create.Offer{Where: "campus · 研究 · north", Defaults: spec.Defaults(), Taken: []string{"demo"}}
	o.Images = []choose.Image{
		{Offered: named("debian-12"), OS: "debian", Version: "12", Arch: "amd64"},
		{Offered: named("基本イメージ、とても長い名前がついていて、一行には入りきらないもの"), Arch: "arm64"},
		{Offered: named("sly\x1b[2J"), Arch: "amd64"},
	}
	for i := len(o.Images); i < 2000; i++ {
		o.Images = append(o.Images, choose.Image{Offered: named(fmt.Sprintf("centos-build-%04d", i)), OS: "centos", Arch: "amd64", Unfit: "unsupported"})
	}
	o.Flavors = []choose.Flavor{
		{Offered: named("tiny"), VCPUs: 1, RAM: 512, Disk: 10},
		{Offered: named("diskless"), VCPUs: 2, RAM: 4096},
		{Offered: named("medium"), VCPUs: 2, RAM: 4096, Disk: 40},
		{Offered: named("large"), VCPUs: 16, RAM: 65536, Disk: 160},
	}
	o.External = []choose.Offered{named("lab"), named("public")}
	o.Quotas = []resource.Quota{
		{Name: resource.QuotaServers, Known: true, Used: 4, Limit: 10},
		{Name: resource.QuotaCPUs, Known: true, Used: 8, Limit: 20},
		{Name: resource.QuotaRAM, Known: true, Used: 1536, Limit: -1},
		{Name: resource.QuotaFloatingIPs},
	}
	return &fixedCloud{guide, o}
}

func (*fixedCloud) Clouds() ([]create.CloudEntry, error) {
	return []create.CloudEntry{{Name: "backup", Host: "b.example.org"}, {Name: "campus", Host: "keystone.example.org", Project: "研究", Preferred: true}}, nil
}

func (*fixedCloud) Regions(context.Context, string) ([]string, error) {
	return []string{"north", "south"}, nil
}

func (c *fixedCloud) Offer(context.Context, create.Place) (create.Offer, error) {
	return c.offer, nil
}

func (c *fixedCloud) Review(_ context.Context, _ create.Place, a preflight.Answers) (create.Review, error) {
	quotas, err := c.Needs(c.offer, a)
	return create.Review{Quotas: quotas, Plan: plan.Plan{
		Facts:    []plan.Fact{{Name: "Pool control-plane", Value: "1 × " + a.Flavor}, {Name: "Credential", Value: "trust, a trustee is set up"}},
		Warnings: []string{"SSH and the API are open to every address."},
		Steps:    slices.Repeat([]engine.Planned{{StepInfo: engine.StepInfo{Phase: provision.PhaseServers, Title: "Server"}}}, 3),
	}}, err
}

// recorder takes every default, and keeps the questions.
type recorder struct{ questions []question }

func (r *recorder) ask(_ context.Context, q question) (string, error) {
	r.questions = append(r.questions, q)
	return q.defaultAnswer, nil
}

func (*recorder) wait(ctx context.Context, _ page, _ string, work func(context.Context) error) error {
	return work(ctx)
}

// takeDefaults runs an interview, and returns the last question of each topic.
func takeDefaults(t testing.TB, cloud Guide) map[string]question {

	user, byTopic := &recorder{}, map[string]question{}
	if _, err := newInterview(Options{Guide: cloud, Dir: t.TempDir()}, user).run(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, q := range user.questions {
		if q.review != nil {
			q.review.path = filepath.Base(q.review.path)
		}
		byTopic[q.topic] = q
	}
	return byTopic
}

func show(q question, width, height int) (*screen, chan reply) {
	s, replies := newScreen(), make(chan reply, 1)
	s.Update(tea.WindowSizeMsg{Width: width, Height: height})
	s.Update(asking{q, replies})
	return s, replies
}

// press takes \r for Enter, \b for Backspace and \v for the down arrow.
func (s *screen) press(keys string) {
	for _, r := range keys {
		if code, special := map[rune]rune{'\r': tea.KeyEnter, '\b': tea.KeyBackspace, '\v': tea.KeyDown}[r]; special {
			s.Update(tea.KeyPressMsg{Code: code})
		} else {
			s.Update(tea.KeyPressMsg{Code: r, Text: string(r)})
		}
	}
}
