package swift

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// allows checks a temporary URL, which is for one method, and for one object or all that have a prefix.
func (a *account) allows(r request) bool {
	query := r.URL.Query()
	expires, err := strconv.ParseInt(query.Get("temp_url_expires"), 10, 64)
	if err != nil || expires < time.Now().Unix() || r.object == "" || !strings.HasPrefix(r.object, query.Get("temp_url_prefix")) {
		return false
	}
	dir := "/v1/AUTH_" + r.project + "/" + r.container + "/"
	path := dir + r.object
	if query.Has("temp_url_prefix") {
		path = "prefix:" + dir + query.Get("temp_url_prefix")
	}
	keys, methods := []string{a.key}, []string{r.Method}
	if c := a.containers[r.container]; c != nil {
		keys = append(keys, c.key)
	}
	if r.Method == http.MethodHead {
		methods = append(methods, http.MethodGet, http.MethodPost, http.MethodPut)
	}
	for _, key := range keys {
		for _, method := range methods {
			mac := hmac.New(sha256.New, []byte(key))
			fmt.Fprintf(mac, "%s\n%d\n%s", method, expires, path)
			if key != "" && fmt.Sprintf("%x", mac.Sum(nil)) == query.Get("temp_url_sig") {
				return true
			}
		}
	}
	return false
}
