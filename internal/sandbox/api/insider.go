package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
)

// insider calls the APIs as one of the cloud's users, bypassing faults and the rate limit. After its first error it does nothing more,
// so a script needs only one check, at its end.
type insider struct {
	cloud *Cloud
	// prefix is the region's.
	prefix, token string
	err           error
}

func (c *Cloud) insider(entry, prefix string) *insider {
	account := c.logins[slices.IndexFunc(c.logins, func(l login) bool { return l.cloud == entry })].account
	domain := rest.Object{"name": account.Domain}
	in := &insider{cloud: c}
	reply := in.call(http.MethodPost, "/identity/v3/auth/tokens", rest.Object{"auth": rest.Object{
		"identity": rest.Object{
			"methods":  []string{"password"},
			"password": rest.Object{"user": rest.Object{"name": account.Name, "password": account.Password, "domain": domain}},
		},
		"scope": rest.Object{"project": rest.Object{"name": account.Project, "domain": domain}},
	}})
	in.prefix, in.token = prefix, reply.header.Get("X-Subject-Token")
	return in
}

func (in *insider) call(method, path string, body any) *recorder {
	reply := newRecorder()
	if in.err != nil {
		return reply
	}
	payload, _ := json.Marshal(body) // Bodies are plain maps.
	request, err := http.NewRequest(method, in.prefix+path, bytes.NewReader(payload))
	if err != nil {
		in.err = err
		return reply
	}
	request.Header.Set(tokenHeader, in.token)
	request.Header.Set("Content-Type", "application/json")
	in.cloud.mux.ServeHTTP(reply, request)
	if reply.status >= http.StatusBadRequest {
		in.err = fmt.Errorf("%s %s answered %d: %.300s", method, path, reply.status, reply)
	}
	return reply
}

// made is what an insider needs to know of any resource.
type made struct {
	ID         string `json:"id"`
	Status     string `json:"status"`
	Disk       int    `json:"disk"`
	FloatingIP string `json:"floating_ip_address"`
	Fault      struct {
		Message string `json:"message"`
	} `json:"fault"`
}

// decode reads one member of a reply.
func (in *insider) decode(reply *recorder, name string, target any) {
	if in.err == nil {
		in.err = (&rest.Request{Payload: reply.Bytes()}).Decode(name, target)
	}
}

func (in *insider) create(path, kind string, attributes rest.Object) (m made) {
	in.decode(in.call(http.MethodPost, path, rest.Object{kind: attributes}), kind, &m)
	return m
}

// first returns the first item of a list.
func (in *insider) first(path, plural string) made {
	var items []made
	in.decode(in.call(http.MethodGet, path, nil), plural, &items)
	if len(items) > 0 {
		return items[0]
	}
	if in.err == nil {
		in.err = fmt.Errorf("%s lists nothing", path)
	}
	return made{}
}
