package snapshot

import (
	"context"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
)

// Stored is a snapshot, or a copy of one, in some Location.
type Stored struct {
	// Name has the time and the kind, such as 20260102T030405Z-timer.
	Name  string
	Taken time.Time
	Bytes int64
	// Copied is set once it has reached object storage.
	Copied bool
}

// plainSuffix ends the name of a snapshot's file on a control-plane node.
const plainSuffix = ".tar.gz"

func path(name string) string { return Directory + "/" + name + plainSuffix }

// parseName reads the time from a snapshot's name. It rejects any name that kcl would not give.
func parseName(name string) (taken time.Time, ok bool) {
	match := regexp.MustCompile(`^(\d{8}T\d{6}Z)-[a-z0-9.-]+$`).FindStringSubmatch(name)
	if match == nil {
		return time.Time{}, false
	}
	taken, err := time.Parse("20060102T150405Z", match[1])
	return taken, err == nil
}

// listDirectory returns the snapshots in a directory on a node, oldest first. It needs no sudo.
func listDirectory(ctx context.Context, ssh *node.Client, directory, suffix string) (stored []Stored, err error) {
	out, err := ssh.Run(ctx, "sh", "-c", `stat -c '%n %s' "$0"/* 2>/dev/null || true`, directory)
	for _, match := range regexp.MustCompile(`(?m)/([^/\s]+)`+regexp.QuoteMeta(suffix)+` (\d{1,18})$`).FindAllStringSubmatch(out, -1) {
		size, _ := strconv.ParseInt(match[2], 10, 64) // It is all digits.
		if taken, ok := parseName(match[1]); ok {
			stored = append(stored, Stored{Name: match[1], Taken: taken, Bytes: size, Copied: strings.Contains(out, "/"+match[1]+".copied ")})
		}
	}
	return stored, err
}

// ControlPlane is the Location of the snapshots on a control-plane node.
type ControlPlane struct{ SSH *node.Client }

// Name is the node's name.
func (c ControlPlane) Name() string { return c.SSH.Name }

// List returns the node's snapshots, oldest first.
func (c ControlPlane) List(ctx context.Context) ([]Stored, error) {
	return listDirectory(ctx, c.SSH, Directory, plainSuffix)
}

// Read streams a snapshot's archive.
func (c ControlPlane) Read(ctx context.Context, s Stored, use func(io.Reader) error) error {
	return c.SSH.Files.Download(ctx, path(s.Name), use)
}

// Send has the node copy one of its snapshots to the workers, as its timer does.
func (c ControlPlane) Send(ctx context.Context, name string) error {
	_, err := c.SSH.Sudo(ctx, bootstrap.BinDir+"/"+sendScriptName, senderDirectory, path(name))
	return err
}

// Take takes a snapshot on a node that has the Tool. The timer's retention does not remove it.
func Take(ctx context.Context, ssh *node.Client, reason string) error {
	words := regexp.MustCompile(`[a-z0-9.]+`).FindAllString("before "+strings.TrimPrefix(strings.ToLower(reason), "before"), -1)
	return take(ctx, ssh, strings.Join(words, "-"))
}

// TakeCheckpoint is Take for the end of an operation. The snapshot replaces the node's last checkpoint.
func TakeCheckpoint(ctx context.Context, ssh *node.Client) error { return take(ctx, ssh, "checkpoint") }

func take(ctx context.Context, ssh *node.Client, kind string) error {
	return ssh.Units.Run(ctx, "kcl-snapshot-now.service", bootstrap.BinDir+"/kcl-snapshot", kind)
}

// TimerIs checks that the snapshot timer is enabled and active, or that it is neither.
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
