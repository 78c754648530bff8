package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

const (
	// interruptGrace is how long an interrupted helm gets to mark its release as failed. One that is killed leaves it pending.
	interruptGrace = 10 * time.Second
	evidenceLines  = 15
)

// Find returns the path of the user's helm.
func Find() (string, error) {
	path, err := exec.LookPath("helm")
	if err != nil {
		return "", failure.Refuse("Install Helm 3 or later, as https://helm.sh/docs/intro/install describes.", "Helm releases need the helm binary, which is not in PATH")
	}
	return path, nil
}

// Client runs helm on one cluster. It reaches the API through SSH as kcl itself does, and so also behind a bastion.
type Client struct {
	CA pki.Pair
	// Server is the address of a control-plane node, and Dial connects from inside the cluster.
	Server func() netip.Addr
	Dial   node.DialFunc
}

// run runs one of helm's commands on a release, and waits for the release's objects.
func (c Client) run(ctx context.Context, release state.Release, input []byte, args []string, operands ...string) error {
	program, err := Find()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "kcl-helm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go c.forward(ctx, listener)
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := c.writeKubeconfig(kubeconfig, listener.Addr().String()); err != nil {
		return err
	}
	common := []string{"--kubeconfig=" + kubeconfig, "--namespace=" + release.Namespace, "--wait", "--timeout=" + waitTimeout.String(), "--", release.Name}
	cmd := exec.CommandContext(ctx, program, slices.Concat(args, common, operands)...)
	// These variables would point helm at another cluster, or keep the release where kcl does not look for it.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HELM_KUBE") || strings.HasPrefix(variable, "HELM_DRIVER") || strings.HasPrefix(variable, "HELM_DEBUG")
	})
	var complaints bytes.Buffer
	// In its own directory, helm cannot take a local directory for the chart of that name in a repository.
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(input), &complaints
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, interruptGrace
	if err := cmd.Run(); ctx.Err() != nil || !errors.As(err, new(*exec.ExitError)) {
		return cmp.Or(ctx.Err(), err)
	}
	lines := strings.Split(strings.TrimSpace(complaints.String()), "\n")
	return failure.New(failure.Failed, "helm could not %s %s", args[0], release).WithEvidence(lines[max(len(lines)-evidenceLines, 0):]).
		WithFix("Fix it in addons.charts, or see `kubectl -n %s get pods,events`. Then run the same command again.", release.Namespace)
}

// writeKubeconfig gives helm a certificate that outlasts its run by little.
func (c Client) writeKubeconfig(path, address string) error {
	request := kubeapi.AdminRequest()
	request.Name, request.Lifetime = "kcl-helm", 2*StepTimeout
	client, err := c.CA.Issue(request)
	if err != nil {
		return err
	}
	config := kubeapi.Kubeconfig{Name: "kcl", CA: c.CA.Cert, Client: client}.Config()
	config.Clusters["kcl"].Server, config.Clusters["kcl"].TLSServerName = "https://"+address, kubeadm.APIName
	return clientcmd.WriteToFile(*config, path)
}

// forward passes each connection on to the API server, until the listener is closed. TLS runs from helm to the API server.
func (c Client) forward(ctx context.Context, listener net.Listener) {
	for {
		local, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer local.Close()
			remote, err := c.Dial(ctx, netip.AddrPortFrom(c.Server(), kubeadm.APIPort).String())
			if err != nil {
				return // helm reports the closed connection.
			}
			go func() {
				defer remote.Close()
				_, _ = io.Copy(remote, local) // Either side may end the connection.
			}()
			_, _ = io.Copy(local, remote)
		}()
	}
}
