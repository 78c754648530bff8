package wizard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/resource"
)

func (v *interview) askName(ctx context.Context) error {
	return v.user.askInto(ctx, &v.draft.answers.Name, question{
		title: "What is the cluster's name?", help: "Its servers, its network and its file are named after it.",
		defaultAnswer: cmp.Or(v.draft.answers.Name, v.draft.freeName()),
		check: func(name string) (remark, error) {
			if slices.Contains(v.draft.offer.Taken, name) {
				return remark{}, badInput("Choose another. To resume creating that one: kcl create -f ITS-FILE", "this project has a cluster named %s", name)
			}
			a := v.draft.answers
			a.Name = name
			return remark{text: fmt.Sprintf("The first server will be %s-node-0.", name)}, v.Guide.Check(a)
		},
	})
}

func (v *interview) askWorkers(ctx context.Context) error {
	q := question{
		title: "How many workers?", help: "Workers run your pods. The control-plane nodes are not counted here.",
		defaultAnswer: strconv.Itoa(v.defaultWorkers()), check: v.workerCountCheck(v.draft.withWorkers),
	}
	if v.draft.swarm() {
		q.help = "The managers are not counted here, though they run containers too."
	}
	if pools := v.draft.offer.Defaults.Workers; len(pools) > 1 {
		q.help = fmt.Sprintf("This is for the pool %s. The site's other pools stay as they are.", pools[0].Name)
	}
	answer, err := v.user.ask(ctx, q)
	if err == nil {
		count, _ := strconv.Atoi(answer) // It has been checked.
		v.draft.answers = v.draft.withWorkers(count)
	}
	return err
}

// defaultWorkers is the previous answer, or as many of the site's default number as the quota has room for.
func (v *interview) defaultWorkers() int {
	if len(v.draft.answers.Workers) > 0 {
		return v.draft.answers.Workers[0].Count
	}
	if len(v.draft.offer.Defaults.Workers) == 0 {
		return 0
	}
	usual := v.draft.offer.Defaults.Workers[0].Count
	for count := usual; count >= 0; count-- {
		if quotas, err := v.Guide.Needs(v.draft.offer, v.draft.withWorkers(count)); err == nil && shortOf(quotas) == "" {
			return count
		}
	}
	return usual
}

// workerCountCheck returns the check of a pool's size. withCount returns the answers that a size leads to.
func (v *interview) workerCountCheck(withCount func(int) preflight.Answers) func(string) (remark, error) {
	return func(text string) (remark, error) {
		count, err := strconv.Atoi(text)
		if err != nil {
			return remark{}, badInput("Write 0 or more.", "%q is not a number of workers", text)
		}
		a := withCount(count)
		if err := v.Guide.Check(a); err != nil {
			return remark{}, err
		}
		quotas, err := v.Guide.Needs(v.draft.offer, a)
		return describeNeeds(quotas), err
	}
}

func describeNeeds(quotas []resource.Quota) remark {
	needed := map[string]int{}
	for _, q := range quotas {
		needed[q.Name] = q.Needed
	}
	total := fmt.Sprintf("The cluster needs %d vCPUs and %s GB of RAM.", needed[resource.QuotaCPUs], gigabytes(needed[resource.QuotaRAM]))
	if short := shortOf(quotas); short != "" {
		return remark{text: "That is over the quota of " + short + ". " + total, warning: true}
	}
	return remark{text: total}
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
	if v.draft.offer.Unfiltered {
		return errSkip // Nothing could enforce an answer, and the review says so.
	}
	site := strings.ReplaceAll(strings.Trim(fmt.Sprint(v.draft.offer.Defaults.Access.AllowedCIDRs), "[]"), " ", ", ")
	answer, err := v.user.ask(ctx, question{
		title:         "Who may reach SSH and the API?",
		help:          "Write anyone, or addresses and CIDRs such as 198.51.100.0/24, 192.0.2.7.",
		defaultAnswer: cmp.Or(strings.Join(v.draft.answers.Access.AllowedCIDRs, ", "), site, anyone),
		check: func(text string) (remark, error) {
			a := v.draft.withAccess(text)
			if strings.EqualFold(text, anyone) {
				return remark{text: "Every address may connect. Logging in still requires the cluster's keys."}, nil
			}
			if len(a.Access.AllowedCIDRs) == 0 {
				return remark{}, badInput("Write an address, a CIDR, or the word anyone.", "there is no address in %q", text)
			}
			return remark{text: "The list must include the address that this machine connects to the cloud from."}, v.Guide.Check(a)
		},
	})
	if err == nil {
		v.draft.answers = v.draft.withAccess(answer)
	}
	return err
}
