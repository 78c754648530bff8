package cloud

import (
	"context"
	"net/http"
	"net/url"
)

type firstPageKey struct{}

// ForPages returns a context for reading the pages of one list, one after another. Each later page is requested at the address
// of the first, with the query of its link, because a service behind a proxy may link to its own internal scheme and host.
func ForPages(ctx context.Context) context.Context {
	return context.WithValue(ctx, firstPageKey{}, new(url.URL))
}

// atFirstPage applies ForPages to a request. It leaves a redirect alone.
func atFirstPage(request *http.Request) *http.Request {
	first, isList := request.Context().Value(firstPageKey{}).(*url.URL)
	if !isList || request.Response != nil {
		return request
	}
	if first.Host == "" {
		*first = *request.URL
		return request
	}
	address := *first
	address.RawQuery = request.URL.RawQuery
	request = request.Clone(request.Context())
	request.URL, request.Host = &address, ""
	return request
}
