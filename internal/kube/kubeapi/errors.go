package kubeapi

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/node"
)

// Classify marks the errors that may pass.
func Classify(err error) error {
	var (
		transport   *url.Error
		certificate *tls.CertificateVerificationError
	)
	switch {
	case errors.As(err, &certificate), errors.Is(err, node.ErrHostKey), failure.IsCausedBy(err, failure.Refused):
		return err
	case errors.As(err, &transport):
		return failure.New(failure.Transient, "the Kubernetes API did not answer: %w", transport.Err)
	// The API server passes on etcd's words, with no reason of its own.
	case err != nil && strings.Contains(err.Error(), "database space exceeded"):
		return failure.New(failure.Failed, "etcd is out of space: %w", err).WithFix("%s Then run the same command again.", health.NoSpaceFix)
	// client-go gives this failure no type.
	case err != nil && strings.Contains(err.Error(), "when reading response body"):
		return failure.New(failure.Transient, "the Kubernetes API broke off its answer: %w", errors.Unwrap(err))
	case apierrors.IsTooManyRequests(err), apierrors.IsServerTimeout(err), apierrors.IsTimeout(err),
		apierrors.IsInternalError(err), apierrors.IsServiceUnavailable(err):
		return failure.New(failure.Transient, "%w", err)
	}
	return err
}

// ClassifyWrite is classify for a write to something that may have changed or gone since it was read.
func ClassifyWrite(err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err):
		return failure.New(failure.Transient, "%w", err)
	}
	return Classify(err)
}

// NameSome names the first few things of a kind, and counts the rest.
func NameSome(kind string, names []string) string {
	const shown = 3
	switch {
	case len(names) == 1:
		return kind + " " + names[0]
	case len(names) <= shown:
		return kind + "s " + strings.Join(names, ", ")
	}
	return fmt.Sprintf("%ss %s and %d more", kind, strings.Join(names[:shown], ", "), len(names)-shown)
}
