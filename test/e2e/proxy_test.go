//go:build linux && e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	// proxyLogin, as USER:PASSWORD, makes the test binary a proxy. A test runs it so on the bastion.
	proxyLogin = "KCL_TEST_PROXY_LOGIN"
	proxyPort  = 3128
)

// serveProxy tunnels for clients that know the login, and prints who they are.
func serveProxy(login string) error {
	want := "Basic " + base64.StdEncoding.EncodeToString([]byte(login))
	server := &http.Server{Addr: fmt.Sprint(":", proxyPort), ReadHeaderTimeout: time.Minute}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != want {
			w.Header().Set("Proxy-Authenticate", "Basic")
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		fmt.Println(r.Host, r.UserAgent())
		target, err := net.DialTimeout("tcp", r.Host, 10*time.Second)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer target.Close()
		client, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(target, buffered) // Either side may end the tunnel.
			target.Close()
		}()
		_, _ = io.Copy(client, target)
	})
	return server.ListenAndServe()
}
