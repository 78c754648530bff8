package wizard

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/openssh"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/pki"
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

// publicKey returns a line for authorized_keys that depends only on the arguments.
func publicKey(t testing.TB, seed byte, comment string) string {
	key, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize)).Public())
	if err != nil {
		t.Fatal(err)
	}
	return pki.PublicKeyText(key) + " " + comment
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
	o.Time = time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)
	o.SSHKeys = []openssh.UserPublicKey{
		{Path: "~/.ssh/colleague.pub", Line: publicKey(t, 1, "sly\x1b[2J"), NeedsAgent: true},
		{Path: "~/.ssh/work.pub", Line: publicKey(t, 2, "me: #1 @laptop")},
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
		Facts: []plan.Fact{
			{Name: "Cloud", Value: "campus, project 研究, region north"},
			{Name: "Kubernetes", Value: "1.37.3"},
			{Name: "Pool control-plane", Value: "1 × " + a.Flavor + ", debian-12"},
			{Name: "Pool default", Value: "2 × " + a.Flavor + ", debian-12, spread over hosts"},
			{Name: "Pool batch", Value: "0 × large, debian-12, autoscaled from 0 to 20, in north-1 north-2, spread over hosts"},
			{Name: "Credential", Value: "trust, a trustee is set up"},
			{Name: "Network", Value: "10.0.0.0/24, with a floating IP from public"},
			{Name: "Pods", Value: "10.244.0.0/16 over vxlan, under /coreos.com/network in the cluster's etcd"},
			{Name: "SSH key", Value: "SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s me@laptop"},
			{Name: "Add-ons", Value: "NetworkPolicy controller; metrics-server; CoreDNS's PDB; Cloud controller; Cinder CSI"},
		},
		Warnings: []string{"SSH and the API are open to every address."},
		Steps:    slices.Repeat([]engine.Planned{{StepInfo: engine.StepInfo{Phase: provision.PhaseServers, Title: "Server"}}}, 3),
	}}, err
}

// goBack is the answer of a script that goes back.
const goBack = "<"

// script holds the answers to give, in order, by the title of their question.
type script map[string][]string

// recorder keeps the questions. It answers from its script, and otherwise takes the default.
type recorder struct {
	script    script
	questions []question
}

func (r *recorder) ask(_ context.Context, q question) (string, error) {
	r.questions = append(r.questions, q)
	answers := r.script[q.title]
	if len(answers) == 0 {
		return q.defaultAnswer, nil
	}
	answer := answers[0]
	if r.script[q.title] = answers[1:]; answer == goBack {
		return "", errBack
	}
	if i := slices.IndexFunc(q.choices, func(c choice) bool { return c.value == answer }); i >= 0 {
		return answer, q.choices[i].refusal
	} else if q.choices != nil {
		return "", fmt.Errorf("%q is not a choice of %q", answer, q.title)
	}
	_, err := q.validate(answer)
	return answer, err
}

func (*recorder) wait(ctx context.Context, _ page, _ string, work func(context.Context) error) error {
	return work(ctx)
}

const (
	optionsTitle = "Change anything else?"
	reviewTitle  = "Create cluster demo-2?"
)

// play runs an interview that uses up the script, and returns the last question of each title.
func play(t testing.TB, cloud Guide, answers script) map[string]question {
	t.Helper()
	user, byTitle := &recorder{script: answers}, map[string]question{}
	if _, err := newInterview(Options{Guide: cloud, Dir: t.TempDir()}, user).run(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, q := range user.questions {
		if q.review != nil {
			q.review.path = filepath.Base(q.review.path)
		}
		byTitle[q.title] = q
	}
	for title, left := range answers {
		if len(left) > 0 {
			t.Fatalf("%q was not asked for the answers %q", title, left)
		}
	}
	return byTitle
}

// everyQuestion returns the questions of an interview that opens each entry of the menu of options.
func everyQuestion(t testing.TB) map[string]question {
	return play(t, newFixedCloud(t), script{
		optionsTitle:               {"Kubernetes version", "Add-ons", "Worker flavor", "Add a worker pool"},
		"What is the pool's name?": {"batch"},
	})
}

func show(q question, width, height int) (*screen, chan reply) {
	s, replies := newScreen(), make(chan reply, 1)
	s.Update(tea.WindowSizeMsg{Width: width, Height: height})
	s.Update(asking{q, replies})
	return s, replies
}

// press takes \r for Enter, \b for Backspace, \t for Tab and \v for the down arrow.
func (s *screen) press(keys string) {
	for _, r := range keys {
		if code, special := map[rune]rune{'\r': tea.KeyEnter, '\b': tea.KeyBackspace, '\t': tea.KeyTab, '\v': tea.KeyDown}[r]; special {
			s.Update(tea.KeyPressMsg{Code: code})
		} else {
			s.Update(tea.KeyPressMsg{Code: r, Text: string(r)})
		}
	}
}
