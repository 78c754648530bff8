package snapshot

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
)

// Stored is a snapshot on a node.
type Stored struct {
	// Name has the time and the kind, such as 20260102T030405Z-timer.
	Name  string
	Taken time.Time
	Bytes int64
	// Copied is set once it has reached object storage.
	Copied bool
}

// Path is where a node keeps the snapshot of that name.
func Path(name string) string { return Folder + "/" + name + ".tar.gz" }

// List returns a node's snapshots, oldest first.
func List(ctx context.Context, ssh *node.Client) (stored []Stored, err error) {
	out, err := ssh.Run(ctx, "sh", "-c", `stat -c '%n %s' "$0"/* 2>/dev/null || true`, Folder)
	for _, match := range regexp.MustCompile(`(?m)/((\d{8}T\d{6}Z)-[a-z0-9.-]+)\.tar\.gz (\d+)$`).FindAllStringSubmatch(out, -1) {
		size, _ := strconv.ParseInt(match[3], 10, 64) // It is all digits.
		if taken, err := time.Parse("20060102T150405Z", match[2]); err == nil {
			stored = append(stored, Stored{Name: match[1], Taken: taken, Bytes: size, Copied: strings.Contains(out, "/"+match[1]+".copied ")})
		}
	}
	return stored, err
}

// Take has a node that has the Tool take a snapshot, which the timer's retention leaves alone.
func Take(ctx context.Context, ssh *node.Client, reason string) error {
	words := regexp.MustCompile(`[a-z0-9.]+`).FindAllString("before "+strings.TrimPrefix(strings.ToLower(reason), "before"), -1)
	return ssh.RunUnit(ctx, "kcl-snapshot-now.service", bootstrap.BinDir+"/kcl-snapshot", strings.Join(words, "-"))
}

// TimerIs checks that the timer is on, now and at every boot, or that it is off.
func TimerIs(ssh *node.Client, on bool) engine.Check {
	verb, state := "disable", []string{"ActiveState=inactive", "UnitFileState=disabled"}
	if on {
		verb, state = "enable", []string{"ActiveState=active", "UnitFileState=enabled"}
	}
	return func(ctx context.Context) (engine.Verdict, error) {
		out, err := ssh.Run(ctx, "systemctl", "show", "--property=ActiveState,UnitFileState", TimerUnit)
		if err != nil || strings.Contains(out, state[0]) && strings.Contains(out, state[1]) {
			return engine.Done(""), err
		}
		return engine.Change(verb+" "+TimerUnit, func(ctx context.Context) error {
			_, err := ssh.Sudo(ctx, "systemctl", verb, "--quiet", "--now", TimerUnit)
			return err
		}), nil
	}
}
