package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/content"
	"example.com/kcl/internal/sandbox/content/flatcar"
)

const (
	// buildTime is long enough for a client to meet a server in BUILD.
	buildTime      = 500 * time.Millisecond
	bastionTimeout = 3 * time.Minute
	watchInterval  = 100 * time.Millisecond
)

// orders is what Up tells the daemon, as its one argument.
type orders struct {
	Sandbox
	Options Options `json:"options"`
}

// daemon is the process that is the sandbox.
type daemon struct {
	Sandbox
	record record
	log    *slog.Logger
	// failed takes the first error of a server that ends by itself.
	failed chan error
}

// Serve is the daemon that Up starts, as `kcl sandbox serve ARGUMENT`. It runs until Down or
// a signal ends it, whatever deadline ctx has. The process must exit when it returns.
func Serve(ctx context.Context, argument string, log io.Writer) error {
	var o orders
	if err := json.Unmarshal([]byte(argument), &o); err != nil {
		return fmt.Errorf("cannot read the daemon's argument: %w; start the sandbox with `kcl sandbox up`", err)
	}
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
	defer stop()
	lock, err := o.runDir().lockDaemon(ctx)
	if err != nil {
		return err
	}
	// The lock is left for the process's exit to release, so that a free lock means no process.
	defer runtime.KeepAlive(lock)
	d := &daemon{
		Sandbox: o.Sandbox, log: slog.New(slog.NewTextHandler(log, nil)), failed: make(chan error, 1),
		record: record{PID: os.Getpid(), PIDNamespace: pidNamespace(), Options: o.Options, Secret: rand.Text()},
	}
	if err := d.runDir().writeRecord(d.record); err != nil {
		return err
	}
	if err := d.run(ctx); err != nil {
		return err // The record stays, as the sign of a crash.
	}
	return d.runDir().remove(cloudsFile, api.CAFile, api.BastionKeyFile, recordFile)
}

func (d *daemon) run(ctx context.Context) (err error) {
	listener, err := net.Listen("tcp4", fmt.Sprintf("127.0.0.1:%d", d.record.Options.Port))
	if err != nil {
		return fmt.Errorf("cannot listen for the APIs: %w; choose another --port, or leave it out", err)
	}
	defer listener.Close()
	options, err := api.Profile(d.record.Options.Profiles...)
	if err != nil {
		return err
	}
	options.BuildTime, options.Log, options.FilesDir = buildTime, d.log, string(d.runDir())
	options.External = compute.ExternalAt(d.record.Options.CIDR)
	options.Images = map[string]string{flatcar.ImageName: "flatcar"}
	if d.record.Options.NextImage {
		options.Images[content.NextImage] = "debian"
	}
	if d.record.Options.BakedImage {
		options.Images[content.BakedImage] = "debian"
	}
	defaults, listeners := identityDefaults(), []net.Listener{listener}
	if !d.record.Options.NoNodes {
		n, openErr := d.openNodes(ctx)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, n.close()) }()
		options.Driver, options.Addresses = n.host, []netip.Addr{n.apiAddress.Addr()}
		if options.Network.NoDNS {
			n.mirror.UseName()
		}
		options.ARM = runtime.GOARCH == "arm64"
		listeners = append(listeners, n.apis)
		maps.Copy(defaults, n.siteDefaults(options.PrivateCA))
	}
	cloud := api.New(options)
	defer cloud.Close()
	if err := d.awaitSettled(ctx, cloud); err != nil {
		return err
	}
	server := &http.Server{Handler: withControl(cloud, d.record.Secret), ReadHeaderTimeout: time.Minute}
	defer server.Close()
	for _, l := range listeners {
		if config := cloud.TLSConfig(); config != nil {
			l = tls.NewListener(l, config)
		}
		d.background(func() error { return server.Serve(l) })
	}
	if err := d.announce(cloud, listener.Addr(), defaults); err != nil {
		return err
	}
	return d.watch(ctx)
}

// awaitSettled waits until the bastion, if there is one, can be used.
func (d *daemon) awaitSettled(ctx context.Context, cloud *api.Cloud) error {
	return await(ctx, "the bastion to boot", bastionTimeout, func() (bool, error) {
		if d.toldToStop() {
			return false, errors.New("the sandbox was stopped while it started")
		}
		active, err := cloud.Settled()
		if !active || d.record.Options.NoNodes || cloud.BastionAddress() == "" {
			return active, err
		}
		return greetsAsSSH(cloud.BastionAddress()), nil
	})
}

func identityDefaults() map[string]any {
	return map[string]any{
		// A member cannot make users, so each cluster's trustee is made by the manager of a domain for them.
		"identity": map[string]any{"trusteeAdmin": api.TrusteeAdminCloud, "trusteeDomain": api.TrusteeDomain},
	}
}

func (d *daemon) background(serve func() error) {
	go func() {
		select {
		case d.failed <- serve():
		default:
		}
	}()
}

// announce writes the record last: with a URL in it, everything else is in place.
func (d *daemon) announce(cloud *api.Cloud, at net.Addr, siteDefaults map[string]any) error {
	address, err := netip.ParseAddrPort(at.String())
	if err != nil {
		return err
	}
	d.record.URL, d.record.Options.Port = "http://"+address.String(), address.Port()
	if d.record.CA = cloud.CA(); d.record.CA != "" {
		d.record.URL = "https://" + address.String()
	}
	clouds, err := cloud.CloudsYAML(d.record.URL, siteDefaults)
	if err != nil {
		return err
	}
	if err := cmp.Or(d.runDir().write(projectsFile, []byte(strings.Join(cloud.ProjectIDs(), "\n"))), d.runDir().write(cloudsFile, clouds)); err != nil {
		return err
	}
	d.log.Info("serving", "url", d.record.URL, "options", d.record.Options.flags())
	return d.runDir().writeRecord(d.record)
}

// toldToStop is also true when the daemon's directory is deleted, as no command could find it any more.
func (d *daemon) toldToStop() bool {
	return d.runDir().has(stopFile) || !d.runDir().has(daemonLockFile)
}

func (d *daemon) watch(ctx context.Context) error {
	for !d.toldToStop() {
		select {
		case err := <-d.failed:
			return fmt.Errorf("the sandbox stopped serving: %w", err)
		case <-ctx.Done():
			return nil
		case <-time.After(watchInterval):
		}
	}
	return nil
}
