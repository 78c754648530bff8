package content

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/certificate"
	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/content/oci"
)

const (
	filesPath    = "/files"
	packagesPath = "/debian"
)

// Mirror serves a Content's files, packages and container images over HTTPS.
type Mirror struct {
	url      string
	caPEM    string
	versions versions
	server   *http.Server
	logFile  *os.File
}

// Mirror prepares a mirror that nodes reach on port 443 of addr, with a new
// CA and a certificate for that address.
func (c *Content) Mirror(addr netip.Addr) (*Mirror, error) {
	if !addr.IsValid() {
		return nil, errors.New("cannot create the sandbox's mirror: it was given no address")
	}
	routes, err := c.routes()
	if err != nil {
		return nil, fmt.Errorf("cannot read the sandbox's content: %w; delete %s to have it built again", err, filepath.Dir(c.requestLog))
	}
	caPEM, serverCert, err := certificate.New("kcl sandbox mirror", []string{compute.MirrorName}, addr)
	if err != nil {
		return nil, fmt.Errorf("cannot create a certificate for the sandbox's mirror: %w", err)
	}
	logFile, err := openRequestLog(c.requestLog)
	if err != nil {
		return nil, fmt.Errorf("cannot open the log of the sandbox's mirror: %w; run as the owner of that directory", err)
	}
	// Sandboxes that share a cache share its log, and may have the same addresses. Their CAs tell them apart.
	mark := fmt.Sprintf("%.8x ", sha256.Sum256([]byte(strings.TrimSpace(caPEM))))
	logger := log.New(logFile, mark, log.LstdFlags|log.LUTC)
	host := addr.String()
	if addr.Is6() {
		host = "[" + host + "]"
	}
	// HTTP/1.1 moves large files with less CPU time than HTTP/2.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &Mirror{
		url:      "https://" + host,
		caPEM:    caPEM,
		versions: c.versions,
		logFile:  logFile,
		server: &http.Server{
			Handler:           logRequests(logger, routes),
			ErrorLog:          logger,
			Protocols:         &protocols,
			TLSConfig:         &tls.Config{Certificates: []tls.Certificate{serverCert}},
			ReadHeaderTimeout: time.Minute,
			WriteTimeout:      15 * time.Minute,
			IdleTimeout:       2 * time.Minute,
		},
	}, nil
}

// UseName makes SiteDefaults give the mirror's name in place of its address, so that nodes need DNS as on a real cloud.
func (m *Mirror) UseName() { m.url = "https://" + compute.MirrorName }

// Serve answers on l, a plain TCP listener, until Close, and then returns nil.
func (m *Mirror) Serve(l net.Listener) error {
	if err := m.server.ServeTLS(l, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("the sandbox's mirror stopped serving: %w; restart the sandbox", err)
	}
	return nil
}

// Close closes the listener and every connection.
func (m *Mirror) Close() error {
	err := errors.Join(m.server.Close(), m.logFile.Close())
	if errors.Is(err, os.ErrClosed) {
		return nil
	}
	return err
}

// routes answers GET and HEAD for what was built, and nothing else.
func (c *Content) routes() (http.Handler, error) {
	files := fileSet{}
	for _, site := range c.sites {
		if err := files.add(filesPath, site); err != nil {
			return nil, err
		}
	}
	if err := files.add(packagesPath, c.repository); err != nil {
		return nil, err
	}
	registry, err := oci.NewRegistry(c.layouts...)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /", files)
	mux.Handle("GET /v2/", registry)
	return mux, nil
}

// fileSet maps URL paths to files.
type fileSet map[string]string

func (s fileSet) add(prefix, dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			s[prefix+"/"+name] = filepath.Join(dir, name)
		}
		return err
	})
}

func (s fileSet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if file, ok := s[r.URL.Path]; ok {
		http.ServeFile(w, r, file)
		return
	}
	http.NotFound(w, r)
}
