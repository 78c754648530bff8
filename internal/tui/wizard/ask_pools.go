package wizard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/spec"
)

// poolOptions returns the menu's entries for the worker pools. Only a pool that the user has added can be removed.
func (v *interview) poolOptions() []option {
	pools := v.draft.pools()
	options := []option{
		{"Worker flavor", v.draft.flavorOf(pools[0]), v.askWorkerFlavor},
		{"Add a worker pool", "", v.askNewPool},
	}
	for i := max(len(v.draft.offer.Defaults.Workers), 1); i < len(pools); i++ {
		remove := func(context.Context) error {
			v.draft.answers.Workers = slices.Delete(pools, i, i+1)
			return nil
		}
		options = append(options, option{"Remove pool " + pools[i].Name, fmt.Sprintf("%d × %s", pools[i].Count, v.draft.flavorOf(pools[i])), remove})
	}
	return options
}

func (v *interview) askWorkerFlavor(ctx context.Context) error {
	pools := v.draft.pools()
	err := v.askPoolFlavor(ctx, &pools[0])
	if err == nil {
		v.draft.answers.Workers = pools
	}
	return err
}

// askPoolFlavor gives the pool a flavor of its own only if that differs from the cluster's.
func (v *interview) askPoolFlavor(ctx context.Context, pool *preflight.Pool) error {
	q := v.flavorQuestion(false, v.draft.flavorOf(*pool))
	q.title, q.help = "Which flavor for pool "+pool.Name+"?", "Only the workers of this pool get this size."
	flavor, err := v.user.ask(ctx, q)
	if err != nil {
		return err
	}
	if pool.Flavor = flavor; flavor == v.draft.answers.Flavor {
		pool.Flavor = ""
	}
	return nil
}

// askNewPool adds the pool only once all its questions are answered.
func (v *interview) askNewPool(ctx context.Context) error {
	pool := preflight.Pool{Name: v.draft.freePoolName(), Count: 1}
	err := v.walk(ctx, []step{
		{v.topic, func(ctx context.Context) error { return v.askPoolName(ctx, &pool) }},
		{v.topic, func(ctx context.Context) error { return v.askPoolFlavor(ctx, &pool) }},
		{v.topic, func(ctx context.Context) error { return v.askPoolSize(ctx, &pool) }},
	})
	if err == nil {
		v.draft.answers = v.draft.withPool(pool)
	}
	return err
}

func (v *interview) askPoolName(ctx context.Context, pool *preflight.Pool) error {
	return v.user.askInto(ctx, &pool.Name, question{
		title: "What is the pool's name?", help: "A pool is a group of identical workers, which you can scale on its own.", defaultAnswer: pool.Name,
		check: func(name string) (remark, error) {
			return remark{text: "Its nodes will have the label " + spec.PoolLabel + "=" + name + "."}, v.Guide.Check(v.draft.withPool(preflight.Pool{Name: name}))
		},
	})
}

func (v *interview) askPoolSize(ctx context.Context, pool *preflight.Pool) error {
	before := v.draft
	answer, err := v.user.ask(ctx, question{
		title: "How many workers in pool " + pool.Name + "?", help: "You can change this later with `kcl scale`.", defaultAnswer: strconv.Itoa(pool.Count),
		check: v.workerCountCheck(func(count int) preflight.Answers {
			return before.withPool(preflight.Pool{Name: pool.Name, Count: count, Flavor: pool.Flavor})
		}),
	})
	if err == nil {
		pool.Count, _ = strconv.Atoi(answer) // It has been checked.
	}
	return err
}

func (d *draft) flavorOf(pool preflight.Pool) string { return cmp.Or(pool.Flavor, d.answers.Flavor) }

func (d *draft) freePoolName() string {
	pools := d.pools()
	for n := len(pools) + 1; ; n++ {
		if name := fmt.Sprintf("pool-%d", n); !slices.ContainsFunc(pools, func(p preflight.Pool) bool { return p.Name == name }) {
			return name
		}
	}
}

func (d *draft) withPool(pool preflight.Pool) preflight.Answers {
	a := d.answers
	a.Workers = append(d.pools(), pool)
	return a
}
