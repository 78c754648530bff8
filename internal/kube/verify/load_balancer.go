package verify

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
)

const (
	balancerName = verifyName + "-load-balancer"
	// balancerTimeout allows for an amphora, which is a server that boots, and for its deletion.
	balancerTimeout = 25 * time.Minute
	requestTimeout  = 5 * time.Second
)

// loadBalancer adds the step that puts a Service of type LoadBalancer in front of the test pods, asks it from this machine, and removes it.
func (v Builder) loadBalancer() *engine.Step {
	step := v.step("load-balancer", "A load balancer", engine.Sequence(
		engine.Once(v.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return balancerAnswers(ctx, api, v.DialOutside)
		})),
		v.API.Check(balancerRemoved),
	))
	step.Timeout = balancerTimeout
	step.Fix = "Check that this machine can reach port 80 of the Service's address. `kubectl -n kube-system logs -l " + addons.CloudController.Selector() +
		"` shows the controller's log."
	return step
}

func balancerAnswers(ctx context.Context, api *kubeapi.Client, dial node.DialFunc) (engine.Verdict, error) {
	services := api.Core.Services(metav1.NamespaceSystem)
	service, err := services.Get(ctx, balancerName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		wanted := verifyService()
		wanted.Name, wanted.Spec.Type = balancerName, corev1.ServiceTypeLoadBalancer
		return engine.Change("request a load balancer in front of the test pods", func(ctx context.Context) error {
			_, err := services.Create(ctx, wanted, metav1.CreateOptions{})
			return kubeapi.Classify(err)
		}), nil
	case err != nil:
		return engine.Verdict{}, kubeapi.Classify(err)
	case service.DeletionTimestamp != nil:
		return engine.Wait("the load balancer of an earlier test to be deleted"), nil
	case len(service.Status.LoadBalancer.Ingress) == 0:
		return engine.Wait("the cloud controller to create the load balancer%s", latestWarning(ctx, api, service.UID)).
			WithFix("`kubectl -n kube-system logs -l " + addons.CloudController.Selector() + "` shows the controller's log, and `kcl doctor` tests its credential. " +
				"If Octavia's provider does not work, set loadBalancer.provider to another and run `kcl apply`."), nil
	}
	ingress := service.Status.LoadBalancer.Ingress[0]
	address := net.JoinHostPort(cmp.Or(ingress.IP, ingress.Hostname), "80")
	if !servesTestPage(ctx, dial, address) {
		return engine.Wait("an answer from the load balancer at %s", address), nil
	}
	return engine.Done(""), nil
}

func servesTestPage(ctx context.Context, dial node.DialFunc, address string) bool {
	client := http.Client{Timeout: requestTimeout, Transport: &http.Transport{
		DisableKeepAlives: true, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(io.LimitReader(response.Body, 64))
	return strings.TrimSpace(string(page)) == "ok"
}

// balancerRemoved waits for the cloud controller, which releases the Service once it has deleted the load balancer.
func balancerRemoved(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	return removed(ctx, api, kubeapi.Service.InSystem(balancerName))
}
