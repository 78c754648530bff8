package node

import (
	"context"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
)

const (
	restartDir = "/var/lib/kcl/restart"
	// RestartMarker exists from before a rolling restart sends a node its files until the node's services are back.
	RestartMarker = restartDir + "/unfinished"
)

// Restart is the record, on the node, of a rolling restart that is in progress. It allows a rollback.
type Restart struct{ node *Client }

// Begin writes the marker, and keeps a copy of each of the files as it is now. Of the others it keeps only the record
// that they were sent. The marker lists the paths. A copy from an earlier try stays, since only that one is known to have worked.
func (r Restart) Begin(ctx context.Context, files, others []bootstrap.File) error {
	const script = `umask 077; mkdir -p "${0%/*}"; touch "$0"
for file; do
	if grep -qxF -- "$file" "$0"; then continue; fi
	if [ -e "$file" ]; then mkdir -p "${0%/*}/files${file%/*}/"; cp -pL -- "$file" "${0%/*}/files$file"; fi
	echo "$file" >>"$0"
done
sync "$0"`
	paths := pathsOf(files)
	for _, f := range slices.Concat(files, others) {
		paths = append(paths, sentMarker(f).Path)
	}
	_, err := r.node.Sudo(ctx, append([]string{"sh", "-ec", script, RestartMarker}, paths...)...)
	return err
}

// Ended checks that the marker and the copies are gone.
func (r Restart) Ended() engine.Check {
	return r.ifRestarting("record that its services are back", `rm -rf "${0%/*}"`)
}

// Undone checks that the files are as Begin found them. One that did not exist then is removed.
func (r Restart) Undone() engine.Check {
	return r.ifRestarting("restore the files from before the restart", `while IFS= read -r file; do
	if [ -e "${0%/*}/files$file" ]; then cp -p -- "${0%/*}/files$file" "$file.kcl-new"; mv -f -- "$file.kcl-new" "$file"; else rm -f -- "$file"; fi
done <"$0"
systemctl daemon-reload
rm -rf "${0%/*}"`)
}

func (r Restart) ifRestarting(change, script string) engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		if has, err := r.node.Files.Has(ctx, RestartMarker); err != nil || !has {
			return engine.Done(""), err
		}
		return engine.Change(change, func(ctx context.Context) error {
			_, err := r.node.Sudo(ctx, "sh", "-ec", script, RestartMarker)
			return err
		}), nil
	})
}
