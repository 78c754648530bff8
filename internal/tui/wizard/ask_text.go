package wizard

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec/clusterfile"
)

func (v *interview) askName(ctx context.Context) error {
	return v.askInto(ctx, &v.answers.Name, question{
		title: "What is the cluster's name?", help: "Its servers, its network and its file are named after it.",
		standard: cmp.Or(v.answers.Name, v.freeName()),
		check: func(name string) (string, error) {
			if slices.Contains(v.offer.Taken, name) {
				return "", mistake("Choose another. To go on with that one: kcl create -f ITS-FILE", "this project has a cluster named %s", name)
			}
			a := v.answers
			a.Name = name
			return fmt.Sprintf("The first server will be %s-node-0.", name), v.Guide.Check(a)
		},
	})
}

func (v *interview) freeName() string {
	base := cmp.Or(v.offer.Defaults.Name, "demo")
	name := base
	for n := 2; slices.Contains(v.offer.Taken, name) || slices.Contains(v.offer.Elsewhere, name); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

func (v *interview) askWorkers(ctx context.Context) error {
	q := question{
		title: "How many workers?", help: "They come on top of the control plane.",
		standard: strconv.Itoa(v.standardWorkers()), check: v.checkWorkers,
	}
	if v.swarm() {
		q.help = "They come on top of the managers, which run containers too."
	}
	if pools := v.offer.Defaults.Workers; len(pools) > 1 {
		q.help = fmt.Sprintf("This is for the pool %s. The site's other pools stay as they are.", pools[0].Name)
	}
	answer, err := v.ask(ctx, q)
	if err == nil {
		count, _ := strconv.Atoi(answer) // It has been checked.
		v.answers = v.withWorkers(count)
	}
	return err
}

// withWorkers sets the size of the first pool, and keeps the rest of the site's.
func (v *interview) withWorkers(count int) preflight.Answers {
	a := v.answers
	a.Workers = nil
	for _, p := range v.offer.Defaults.Workers {
		a.Workers = append(a.Workers, preflight.Pool{Name: p.Name, Count: p.Count, Rest: clusterfile.PoolKeys(p)})
	}
	if a.Workers == nil {
		a.Workers = []preflight.Pool{{Name: "default"}}
	}
	a.Workers[0].Count = count
	return a
}

// standardWorkers is the last answer, or as many of the usual number as the quota has room for.
func (v *interview) standardWorkers() int {
	if len(v.answers.Workers) > 0 {
		return v.answers.Workers[0].Count
	}
	if len(v.offer.Defaults.Workers) == 0 {
		return 0
	}
	usual := v.offer.Defaults.Workers[0].Count
	for count := usual; count >= 0; count-- {
		if quotas, err := v.Guide.Needs(v.offer, v.withWorkers(count)); err == nil && shortOf(quotas) == "" {
			return count
		}
	}
	return usual
}

func (v *interview) checkWorkers(text string) (string, error) {
	count, err := strconv.Atoi(text)
	if err != nil {
		return "", mistake("Write 0 or more.", "%q is not a number of workers", text)
	}
	a := v.withWorkers(count)
	if err := v.Guide.Check(a); err != nil {
		return "", err
	}
	quotas, err := v.Guide.Needs(v.offer, a)
	needed := map[string]int{}
	for _, q := range quotas {
		needed[q.Name] = q.Needed
	}
	meaning := fmt.Sprintf("In all: %d vCPUs and %s GB of RAM.", needed[resource.QuotaCPUs], gigabytes(needed[resource.QuotaRAM]))
	if short := shortOf(quotas); short != "" {
		meaning += " That is over the quota of " + short + "."
	}
	return meaning, err
}

// shortOf names the quotas that have too little left.
func shortOf(quotas []resource.Quota) string {
	var names []string
	for _, q := range quotas {
		if q.Short() {
			names = append(names, q.Name)
		}
	}
	return strings.Join(names, ", ")
}

const anyone = "anyone"

func (v *interview) askAccess(ctx context.Context) error {
	if v.offer.Unfiltered {
		return errSkip // Nothing could enforce an answer, and the review says so.
	}
	site := strings.ReplaceAll(strings.Trim(fmt.Sprint(v.offer.Defaults.Access.AllowedCIDRs), "[]"), " ", ", ")
	answer, err := v.ask(ctx, question{
		title:    "Who may reach SSH and the API?",
		help:     "Write anyone, or addresses and ranges such as 198.51.100.0/24, 192.0.2.7.",
		standard: cmp.Or(strings.Join(v.answers.Access.AllowedCIDRs, ", "), site, anyone),
		check: func(text string) (string, error) {
			a := v.withAccess(text)
			if strings.EqualFold(text, anyone) {
				return "Every address may connect. A login still takes the cluster's keys.", nil
			}
			if len(a.Access.AllowedCIDRs) == 0 {
				return "", mistake("Write one, or anyone.", "there is no address in %q", text)
			}
			return "This machine must be among them, as the cloud sees it.", v.Guide.Check(a)
		},
	})
	if err == nil {
		v.answers = v.withAccess(answer)
	}
	return err
}

func (v *interview) withAccess(text string) preflight.Answers {
	a := v.answers
	a.Access.AllowedCIDRs = nil
	if strings.EqualFold(text, anyone) {
		if v.offer.Defaults.Access.AllowedCIDRs == nil {
			return a
		}
		// Leaving the key out would mean the site's ranges.
		text = "0.0.0.0/0"
	}
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		if address, err := netip.ParseAddr(field); err == nil {
			field = netip.PrefixFrom(address, address.BitLen()).String()
		}
		a.Access.AllowedCIDRs = append(a.Access.AllowedCIDRs, field)
	}
	return a
}
