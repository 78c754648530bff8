package engine

// queue hands out steps as their needs are met, in declaration order among
// those that become ready together.
type queue struct {
	unmet      map[*Step]int
	dependents map[*Step][]*Step
	ready      []*Step
}

func newQueue(g *Graph) *queue {
	q := &queue{unmet: map[*Step]int{}, dependents: map[*Step][]*Step{}}
	for _, s := range g.steps {
		q.unmet[s] = len(s.needs)
		if len(s.needs) == 0 {
			q.ready = append(q.ready, s)
		}
		for _, need := range s.needs {
			q.dependents[need] = append(q.dependents[need], s)
		}
	}
	return q
}

// next returns a ready step, or nil if there is none now.
func (q *queue) next() *Step {
	if len(q.ready) == 0 {
		return nil
	}
	s := q.ready[0]
	q.ready = q.ready[1:]
	return s
}

func (q *queue) finish(s *Step) {
	for _, dependent := range q.dependents[s] {
		q.unmet[dependent]--
		if q.unmet[dependent] == 0 {
			q.ready = append(q.ready, dependent)
		}
	}
}
