package api

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/api/keystone"
	"example.com/kcl/internal/sandbox/api/rest"
)

// The kinds of fault.
const (
	// Fault429, Fault500 and Fault503 answer in the service's place.
	Fault429 = "429"
	Fault500 = "500"
	Fault503 = "503"
	// FaultReset cuts the connection before the request is handled, and FaultLostReply after.
	FaultReset     = "reset"
	FaultLostReply = "lost-reply"
	// FaultExpiredToken ends the life of the request's token. It spares requests that have none.
	FaultExpiredToken = "expired-token"
	// FaultSlow holds a request back before it is handled.
	FaultSlow = "slow"
	// FaultServerError and FaultVolumeError fail the build of new servers, and of new volumes.
	FaultServerError = "server-error"
	FaultVolumeError = "volume-error"
	// FaultMixed is 429, 503, reset or expired-token, at random.
	FaultMixed = "mixed"
)

// ServerFault is a part of the fault message of a server that FaultServerError has hit.
const ServerFault = "the sandbox injected this fault"

const (
	tokenHeader  = "X-Auth-Token"
	longestDelay = 10 * time.Minute
)

// FaultKinds lists the kinds of fault.
func FaultKinds() []string {
	return []string{Fault429, Fault500, Fault503, FaultReset, FaultLostReply, FaultExpiredToken, FaultSlow, FaultServerError, FaultVolumeError, FaultMixed}
}

// Fault is something that is to go wrong. With only a kind, it hits everything, for ever.
type Fault struct {
	Kind string `json:"kind"`
	// Service is a type or a name in the catalog, such as "compute" or "nova".
	Service string `json:"service,omitempty"`
	Method  string `json:"method,omitempty"`
	// Path is a regular expression to find in the request's path.
	Path string `json:"path,omitempty"`
	// Name is a regular expression to find in the name of a server or a volume that is to fail.
	Name string `json:"name,omitempty"`
	// Times is how often the fault fires at most. 0 sets no limit.
	Times int `json:"times,omitempty"`
	// Rate is the chance, up to 1, that a match is hit. 0 means 1.
	Rate float64 `json:"rate,omitempty"`
	// Seed decides the chances: the same requests in the same order meet the same faults.
	Seed uint64 `json:"seed,omitempty"`
	// Delay is how long FaultSlow takes, and a 429's Retry-After, rounded down. The default is a second.
	Delay time.Duration `json:"delayNanoseconds,omitempty"`
}

func (f Fault) failsBuilds() bool { return f.Kind == FaultServerError || f.Kind == FaultVolumeError }

// Check says what is wrong with the fault on any cloud.
func (f Fault) Check() error {
	methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
	switch {
	case !slices.Contains(FaultKinds(), f.Kind):
		return fmt.Errorf("there is no fault %q; choose from %s", f.Kind, strings.Join(FaultKinds(), ", "))
	case f.Method != "" && !slices.Contains(methods, strings.ToUpper(f.Method)):
		return fmt.Errorf("there is no method %q; choose from %s", f.Method, strings.Join(methods, ", "))
	case f.Times < 0:
		return fmt.Errorf("a fault cannot fire %d times; give a number from 1", f.Times)
	case !(f.Rate >= 0 && f.Rate <= 1):
		return fmt.Errorf("the rate %v is no chance; give one of at most 1, such as 0.2", f.Rate)
	case f.Delay < 0 || f.Delay > longestDelay:
		return fmt.Errorf("the delay %s is out of range; give one of at most %s", f.Delay, longestDelay)
	case f.Delay != 0 && !slices.Contains([]string{FaultSlow, Fault429, FaultMixed}, f.Kind):
		return errors.New("only slow, 429 and mixed have a delay; leave it out")
	case f.failsBuilds() && f.Service+f.Method+f.Path != "":
		return fmt.Errorf("%s hits no requests; choose by name, not by service, method or path", f.Kind)
	case !f.failsBuilds() && f.Name != "":
		return errors.New("only server-error and volume-error choose by name; choose requests by service, method or path")
	}
	if _, err := regexp.Compile(f.Path + f.Name); err != nil {
		return fmt.Errorf("%w; give a regular expression, such as /servers$", err)
	}
	return nil
}

// InjectedFault is a fault, and what it has done.
type InjectedFault struct {
	Fault
	Fired int `json:"fired"`
	// FiredAs splits the count of FaultMixed by kind.
	FiredAs map[string]int `json:"firedAs,omitempty"`
}

// armedFault is a fault that is ready to fire.
type armedFault struct {
	InjectedFault
	// roots is nil for every service.
	roots []string
	// pattern is the path's or the name's: no fault has both.
	pattern *regexp.Regexp
	dice    *rand.Rand
}

// fires decides about a path or a name that the fault could hit, and counts.
func (f *armedFault) fires(text string) bool {
	if !f.pattern.MatchString(text) || (f.Times > 0 && f.Fired >= f.Times) || f.dice.Float64() >= cmp.Or(f.Rate, 1) {
		return false
	}
	f.Fired++
	return true
}

type faults struct {
	mu    sync.Mutex
	armed []*armedFault
}

// Inject adds a fault. A request meets at most one: the oldest that fires.
func (c *Cloud) Inject(fault Fault) error {
	if err := fault.Check(); err != nil {
		return err
	}
	roots, err := c.rootsOf(fault.Service)
	if err != nil {
		return err
	}
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	c.faults.armed = append(c.faults.armed, &armedFault{
		InjectedFault: InjectedFault{Fault: fault, FiredAs: map[string]int{}},
		roots:         roots, pattern: regexp.MustCompile(fault.Path + fault.Name), dice: rand.New(rand.NewPCG(fault.Seed, 0)),
	})
	return nil
}

func (c *Cloud) rootsOf(service string) (roots []string, err error) {
	if service == "" {
		return nil, nil
	}
	var known []string
	for _, e := range append([]rest.Endpoint{keystone.Endpoint()}, endpoints(c.options)...) {
		if strings.EqualFold(service, e.Type) || strings.EqualFold(service, e.Name) {
			roots = append(roots, e.Root())
		}
		known = append(known, fmt.Sprintf("%s (%s)", e.Type, e.Name))
	}
	if roots == nil {
		return nil, fmt.Errorf("this cloud has no service %q; choose from %s", service, strings.Join(known, ", "))
	}
	return roots, nil
}

// Faults lists the faults, spent ones too, oldest first.
func (c *Cloud) Faults() []InjectedFault {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	return rest.Map(c.faults.armed, func(f *armedFault) InjectedFault {
		return InjectedFault{Fault: f.Fault, Fired: f.Fired, FiredAs: maps.Clone(f.FiredAs)}
	})
}

// ClearFaults removes every fault, and its count.
func (c *Cloud) ClearFaults() {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	c.faults.armed = nil
}

// forRequest returns the kind of fault that a request to the service at root meets, if any.
func (all *faults) forRequest(r *http.Request, root string) (kind string, delay time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	hasToken := r.Header.Get(tokenHeader) != ""
	for _, f := range all.armed {
		spared := f.failsBuilds() || (f.Kind == FaultExpiredToken && !hasToken) ||
			(f.roots != nil && !slices.Contains(f.roots, root)) || (f.Method != "" && !strings.EqualFold(f.Method, r.Method))
		if spared || !f.fires(r.URL.Path) {
			continue
		}
		kind = f.Kind
		if kind == FaultMixed {
			choices := []string{Fault429, Fault503, FaultReset}
			if hasToken {
				choices = append(choices, FaultExpiredToken)
			}
			kind = choices[f.dice.IntN(len(choices))]
			f.FiredAs[kind]++
		}
		return kind, cmp.Or(f.Delay, time.Second)
	}
	return "", 0
}

// forServer returns why a new server is to fail, or nothing.
func (all *faults) forServer(name string) string {
	if all.forBuild(FaultServerError, name) {
		return ServerFault
	}
	return ""
}

func (all *faults) forVolume(name string) bool { return all.forBuild(FaultVolumeError, name) }

func (all *faults) forBuild(kind, name string) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.ContainsFunc(all.armed, func(f *armedFault) bool { return f.Kind == kind && f.fires(name) })
}
