package api_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/rest"
)

type glanceCaller rest.Caller

func (c glanceCaller) Authenticate(*http.Request, rest.Endpoint) (rest.Caller, error) {
	return rest.Caller(c), nil
}

func TestGlanceTellsOtherServicesOfImages(t *testing.T) {
	const id = "6f1c1b0e-3a55-4c0b-9d5e-0d8a3f1f7c21"
	owner := rest.Caller{ProjectID: "p"}
	service := glance.New(glance.Config{Auth: glanceCaller(owner), Images: []glance.Image{{ID: "stock", Name: "stock"}}})
	service.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/image/v2/images", strings.NewReader(`{"id": "`+id+`", "name": "n", "min_disk": 3}`)))
	equal(t, "resources", service.Resources(), []rest.Resource{{Kind: "image", ID: id, Name: "n", Project: "p"}})
	image, _ := service.Lookup(owner, id)
	equal(t, "the image", image, glance.Image{ID: id, Name: "n", Status: glance.Queued, MinDisk: 3, Uploaded: true, Properties: map[string]string{}})
	_, foreign := service.Lookup(rest.Caller{ProjectID: "q"}, id)
	_, stock := service.Lookup(rest.Caller{ProjectID: "q"}, "stock")
	equal(t, "seen by another, stock seen, taken for a stock image", []bool{foreign, stock, image.BootName() == "n"}, []bool{false, true, false})
}
