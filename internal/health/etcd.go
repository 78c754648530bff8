package health

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// fullPercent is the share of its quota from which etcd counts as nearly full.
const fullPercent = 90

// NoSpaceFix is the advice for an etcd that is out of space.
const NoSpaceFix = "Run `kcl repair`, which compacts and defragments etcd and clears the alarm."

// NearlyFull reports whether the member's database is close to its quota.
func (m EtcdMember) NearlyFull() bool { return m.Quota > 0 && m.Bytes*100 >= m.Quota*fullPercent }

// Usage describes the size of the member's database.
func (m EtcdMember) Usage() string {
	const mebibyte = 1 << 20
	if m.Quota <= 0 {
		return fmt.Sprintf("%.1f MiB", float64(m.Bytes)/mebibyte)
	}
	return fmt.Sprintf("%.1f MiB of its quota of %d MiB", float64(m.Bytes)/mebibyte, m.Quota/mebibyte)
}

// OutOfSpace reports whether etcd has raised its NOSPACE alarm, under which it refuses writes.
func (c EtcdCluster) OutOfSpace() bool {
	return slices.ContainsFunc(c.Members, func(m EtcdMember) bool { return m.NoSpace })
}

// Fullest returns the member that is nearly full or, if none is, the one with the largest database.
func (c EtcdCluster) Fullest() (fullest EtcdMember) {
	for _, m := range c.Members {
		if m.NearlyFull() {
			return m
		}
		if m.Bytes > fullest.Bytes {
			fullest = m
		}
	}
	return fullest
}

// ifOutOfSpace names the cause of whatever fails for lack of writes. A database that is only nearly full causes nothing.
func (e *evaluation) ifOutOfSpace() string {
	if e.Etcd != nil && e.Etcd.OutOfSpace() {
		return EtcdSpace
	}
	return ""
}

func (e *evaluation) addEtcd() {
	if e.Etcd == nil {
		return
	}
	causes := e.onControlPlane(Server)
	if e.Restoring || slices.ContainsFunc(e.Nodes, func(n Node) bool { return n.ControlPlane && n.Changing }) {
		causes = append(causes, Operation)
	}
	e.add(Etcd, e.Etcd.quorum(), causes...)
	if space := e.Etcd.space(); space.Status == Unknown {
		e.add(EtcdSpace, space, Etcd)
	} else {
		e.add(EtcdSpace, space)
	}
}

func (c EtcdCluster) quorum() Condition {
	if c.Unreachable != nil {
		return unknown("etcd", c.Unreachable)
	}
	var all, troubled, evidence []string
	for _, m := range c.Members {
		if all = append(all, m.Node); m.Err != nil {
			troubled, evidence = append(troubled, m.Node), append(evidence, m.Node+": "+m.Err.Error())
		}
	}
	logs := "See `kcl logs " + cmp.Or(strings.Join(troubled, " "), strings.Join(all, " ")) + " -u etcd`"
	switch {
	case c.QuorumErr != nil:
		return failing("etcd has no quorum: %v", c.QuorumErr).withEvidence(evidence...).
			withFix("%s. More than half of its members must be running and able to reach each other. `kcl repair` starts a member that has stopped.", logs)
	case c.RecordedID != "" && c.ID != c.RecordedID:
		return failing("etcd has the cluster ID %s, and this cluster's is %s", c.ID, c.RecordedID).
			withFix("Someone has replaced etcd's data. Restore the cluster's original etcd data, or run `kcl restore --snapshot latest`.")
	case len(troubled) > 0:
		return failing("etcd is not healthy on %s", strings.Join(troubled, ", ")).withEvidence(evidence...).
			withFix("%s. `kcl repair` starts a member that has stopped.", logs)
	}
	return ok("has a quorum")
}

func (c EtcdCluster) space() Condition {
	switch fullest := c.Fullest(); {
	case c.OutOfSpace():
		return failing("etcd is out of space and refuses writes (alarm NOSPACE): the database on %s takes %s", fullest.Node, fullest.Usage()).withFix(NoSpaceFix)
	case fullest.NearlyFull():
		return failing("etcd is nearly full: the database on %s takes %s", fullest.Node, fullest.Usage()).
			withFix("Run `kcl repair`, which compacts and defragments etcd.")
	case fullest.Bytes == 0:
		return unknown("the size of etcd", cmp.Or(c.Unreachable, errors.New("no member answers")))
	default:
		return ok("%s", fullest.Usage())
	}
}

func (e *evaluation) addFlannel() {
	if e.LeasesErr != nil {
		e.add(FlannelLeases, unknown("flannel's leases", e.LeasesErr), append(e.onControlPlane(Server), Etcd)...)
	} else {
		leases, causes := e.leases()
		e.add(FlannelLeases, leases, causes...)
	}
	if slices.ContainsFunc(e.Nodes, func(n Node) bool { return n.ReachesEtcd != nil }) {
		reach, causes := e.reachOfEtcd()
		e.add(FlannelEtcd, reach, causes...)
	}
}

func (e *evaluation) leases() (_ Condition, causes []string) {
	var without []string
	for _, n := range e.Nodes {
		if !slices.Contains(e.Leased, n.Name) {
			without, causes = append(without, n.Name), slices.Concat(causes, []string{OnNode(Server, n.Name), e.ifOutOfSpace()}, ifChanging(n))
		}
	}
	if len(without) == 0 {
		return ok("%d leases", len(e.Leased)), nil
	}
	return failing("flannel has no lease for %s, whose containers other nodes cannot reach", someOf(without)).
		withFix("See `kcl logs %[1]s -u flanneld`, and run `kcl ssh %[1]s -- sudo systemctl restart flanneld`.", without[0]), causes
}

func (e *evaluation) reachOfEtcd() (result Condition, causes []string) {
	result = ok("")
	var blocked, evidence []string
	for _, n := range e.Nodes {
		switch probe := n.ReachesEtcd; {
		case probe == nil:
		case probe.Err != nil:
			blocked, evidence = append(blocked, n.Name), append(evidence, n.Name+": "+probe.Err.Error())
		case probe.Unreachable != nil && result.Status == OK:
			result = unknown("the connection from "+n.Name+" to etcd", probe.Unreachable)
			causes = append(ifChanging(n), OnNode(Server, n.Name), Etcd)
		}
	}
	if len(blocked) == 0 {
		return result, causes
	}
	return failing("%s cannot connect to etcd, so flanneld there would not survive a restart", someOf(blocked)).withEvidence(evidence...).
		withFix("%s, which restores the security groups and their rules. If that does not help, look for a firewall on the nodes.", e.repair()), []string{Etcd}
}

// someOf keeps a list of nodes short enough for one line.
func someOf(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
