package kube

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// requestedCertFile is where a kubelet with serverTLSBootstrap keeps the certificate that it has requested.
const requestedCertFile = "/var/lib/kubelet/pki/kubelet-server-current.pem"

// KubeletServesCert waits until a running kubelet serves with that certificate. One that is down reads it when it starts.
func KubeletServesCert(m Machine, cluster *spec.Cluster, certificate func() string) engine.Check {
	port := strconv.Itoa(kubeadm.KubeletPort)
	if own, set := cluster.Kubelet["port"]; set {
		port = fmt.Sprint(own)
	}
	return func(ctx context.Context) (engine.Verdict, error) {
		if up, err := m.SSH.Units.Up(ctx, kubeadm.KubeletUnit); err != nil || len(up) == 0 || cluster.KubeletsRequestCertificates() {
			return engine.Done(""), err
		}
		if err := presents(ctx, m.SSH.Dial, net.JoinHostPort(m.Host().Address.String(), port), m.Server, certificate()); err != nil {
			return engine.Wait("the kubelet to load its new serving certificate (%v)", err), nil
		}
		return engine.Done(""), nil
	}
}

// pendingServingRequests lists the requests for a serving certificate that the node's kubelet has made, and nobody has decided.
func pendingServingRequests(ctx context.Context, requests certificatesclient.CertificateSigningRequestInterface, server string) ([]certificatesv1.CertificateSigningRequest, error) {
	list, err := requests.List(ctx, metav1.ListOptions{FieldSelector: "spec.signerName=" + certificatesv1.KubeletServingSignerName})
	if err != nil {
		return nil, kubeapi.Classify(err)
	}
	return slices.DeleteFunc(list.Items, func(r certificatesv1.CertificateSigningRequest) bool {
		return r.Spec.Username != "system:node:"+server || len(r.Status.Conditions) > 0
	}), nil
}

// checkServingRequest refuses a request with which a worker could pose as another host.
// A control-plane node holds the CA's key, so it gains nothing by asking for more names, such as its floating IP.
func checkServingRequest(request []byte, host kubeadm.Host) error {
	block, _ := pem.Decode(request)
	if block == nil {
		return errors.New("it is not PEM")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	own, names := kubeadm.KubeletServingRequest(host), parsed.DNSNames
	if parsed.Subject.CommonName != own.Name {
		return fmt.Errorf("it is for %q", parsed.Subject.CommonName)
	}
	for _, address := range parsed.IPAddresses {
		names = append(names, address.String())
	}
	for _, name := range names {
		if !host.ControlPlane && !slices.Contains(own.Hosts, name) {
			return fmt.Errorf("it asks for %q, which kcl has not given the node", name)
		}
	}
	return nil
}

// servingRequestsApproved is for kubelets with serverTLSBootstrap, whose requests Kubernetes itself never approves.
// It waits until the kubelet has a certificate.
func servingRequestsApproved(m Machine, hasCertificate func(context.Context) (bool, error)) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		requests := api.Certificates.CertificateSigningRequests()
		pending, err := pendingServingRequests(ctx, requests, m.Server)
		if err != nil {
			return engine.Verdict{}, err
		}
		waiting := engine.Wait("the kubelet to get the serving certificate that kubelet.serverTLSBootstrap has it ask for")
		for _, request := range pending {
			if err := checkServingRequest(request.Spec.Request, m.Host()); err != nil {
				waiting = engine.Wait("you to run `kubectl certificate approve %s`, if the kubelet's request is right: %v", request.Name, err)
				continue
			}
			request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
				Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "KclApproved", Message: "The request names only its own node.",
			}}
			return engine.Change("approve the kubelet's certificate request "+request.Name, func(ctx context.Context) error {
				_, err := requests.UpdateApproval(ctx, request.Name, &request, metav1.UpdateOptions{})
				return kubeapi.ClassifyWrite(err)
			}), nil
		}
		if has, err := hasCertificate(ctx); err != nil || has {
			return engine.Done(""), err
		}
		return waiting, nil
	}
}
