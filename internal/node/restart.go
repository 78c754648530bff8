package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
)

// Up returns those of the units that run.
func (c *Client) Up(ctx context.Context, names ...string) (up []string, err error) {
	units, err := c.units(ctx, names...)
	for _, u := range units {
		if u.up() {
			up = append(up, u.name())
		}
	}
	return up, err
}

// Restart restarts units, also those that have failed or are stopped. It does not wait for them.
func (c *Client) Restart(ctx context.Context, names ...string) error {
	// reset-failed refuses a unit that systemd has not loaded, which needs no reset.
	_, err := c.script(ctx, fmt.Sprintf("systemctl daemon-reload\nsystemctl reset-failed %[1]s 2>/dev/null\nsystemctl restart --no-block %[1]s\n", Quote(names...)))
	return err
}

// StayUp is Running for units that have just been restarted. One that cannot read its
// configuration is active for a moment too, so they must be seen running for a while.
func (c *Client) StayUp(names ...string) engine.Check {
	const steady = 3 * time.Second
	running := c.Running(names...)
	var since time.Time
	return func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := running(ctx)
		switch {
		case err != nil || !verdict.IsDone():
			since = time.Time{}
			return verdict, err
		case since.IsZero():
			since = time.Now()
		}
		if time.Since(since) < steady {
			return engine.Wait("%s to stay up", summary(names)), nil
		}
		return verdict, nil
	}
}

const (
	restartDir = "/var/lib/kcl/restart"
	// RestartMarker exists from before a rolling restart sends a node its files until the node's services are back.
	RestartMarker = restartDir + "/unfinished"
)

// BeginRestart writes the marker, and keeps a copy of each of the files as it is now. Of the others it keeps only the record
// that they were sent. The marker lists the paths. A copy from an earlier try stays, since only that one is known to have worked.
func (c *Client) BeginRestart(ctx context.Context, files, others []bootstrap.File) error {
	const script = `umask 077; mkdir -p "${0%/*}"; touch "$0"
for file; do
	if grep -qxF -- "$file" "$0"; then continue; fi
	if [ -e "$file" ]; then mkdir -p "${0%/*}/files${file%/*}/"; cp -pL -- "$file" "${0%/*}/files$file"; fi
	echo "$file" >>"$0"
done
sync "$0"`
	paths := pathsOf(files)
	for _, f := range slices.Concat(files, others) {
		paths = append(paths, sentMark(f).Path)
	}
	_, err := c.Sudo(ctx, append([]string{"sh", "-ec", script, RestartMarker}, paths...)...)
	return err
}

// RestartEnded checks that the marker and the copies are gone.
func (c *Client) RestartEnded() engine.Check {
	return c.ifRestarting("note that its services are back", `rm -rf "${0%/*}"`)
}

// RestartUndone checks that the files are as BeginRestart found them. One that did not exist then is removed.
func (c *Client) RestartUndone() engine.Check {
	return c.ifRestarting("put back the files from before the restart", `while IFS= read -r file; do
	if [ -e "${0%/*}/files$file" ]; then cp -p -- "${0%/*}/files$file" "$file.kcl-new"; mv -f -- "$file.kcl-new" "$file"; else rm -f -- "$file"; fi
done <"$0"
systemctl daemon-reload
rm -rf "${0%/*}"`)
}

func (c *Client) ifRestarting(change, script string) engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		if has, err := c.Has(ctx, RestartMarker); err != nil || !has {
			return engine.Done(""), err
		}
		return engine.Change(change, func(ctx context.Context) error {
			_, err := c.Sudo(ctx, "sh", "-ec", script, RestartMarker)
			return err
		}), nil
	})
}
