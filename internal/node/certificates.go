package node

import (
	"context"
	"strings"

	"example.com/kcl/internal/pki"
)

// printCertificates takes pairs of a name and a file, which is PEM or a kubeconfig. No key is printed.
const printCertificates = `while [ $# -gt 0 ]; do
	if [ -f "$2" ]; then
		echo "#$1"
		sed -n '/^-----BEGIN CERTIFICATE/,/^-----END CERTIFICATE/p' "$2"
		sed -n 's/^ *client-certificate-data: *//p' "$2" | base64 -d
	fi
	shift 2
done`

// Certificates reads those in the files, by name and without their keys. It leaves out a file that is not there.
func (fs Files) Certificates(ctx context.Context, files map[string]string) (map[string]pki.Pair, error) {
	args := []string{"set", "--"}
	for name, path := range files {
		args = append(args, name, path)
	}
	out, err := fs.node.script(ctx, Quote(args...)+"\n"+printCertificates+"\n")
	if err != nil {
		return nil, err
	}
	found := map[string]pki.Pair{}
	for part := range strings.SplitSeq(out, "#") {
		if name, text, _ := strings.Cut(part, "\n"); files[name] != "" {
			found[name] = pki.Pair{Cert: text}
		}
	}
	return found, nil
}
