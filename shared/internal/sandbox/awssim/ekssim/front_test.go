package ekssim_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ekssim"
)

func TestTheFrontChecksTheTokenAndChoosesTheGroup(t *testing.T) {
	date := func(age time.Duration) string { return time.Now().Add(-age).UTC().Format("20060102T150405Z") }
	signedAt := date(14 * time.Minute)
	good := "https://sts.invalid/?Action=GetCallerIdentity&X-Amz-Credential=pods/20261201/us-east-1/sts/aws4_request&X-Amz-Expires=60" +
		"&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id&X-Amz-Signature=0&X-Amz-Date=" + signedAt
	front := ekssim.New("us-east-1", "1").Front("fleetwright", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header) }), "alice")
	call := func(url string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/api/v1/pods", nil)
		r.Header.Set("Authorization", "Bearer k8s-aws-v1."+base64.RawURLEncoding.EncodeToString([]byte(url)))
		r.Header.Set("Impersonate-Group", "another")
		front.ServeHTTP(w, r)
		return w
	}
	if got, want := call(good).Body.String(), "map[Impersonate-Group:[fleetwright] Impersonate-User:[eks:pods]]"; got != want {
		t.Errorf("the server got %s, want %s", got, want)
	}
	for key, isAdministrator := range map[string]bool{ekssim.Creator: true, "alice": true, "bob": false} {
		if got := call(strings.Replace(good, "pods", key, 1)).Body.String(); strings.Contains(got, "system:masters") != isAdministrator {
			t.Errorf("for %s the server got %s", key, got)
		}
	}
	for part, wrong := range map[string]string{
		good: "", signedAt: date(16 * time.Minute), "GetCallerIdentity": "AssumeRole", "%3Bx-k8s-aws-id": "", "Expires=60": "Expires=901", "/sts/": "/ec2/",
	} {
		if code := call(strings.Replace(good, part, wrong, 1)).Code; code != http.StatusUnauthorized {
			t.Errorf("with %q for %q it answered %d", wrong, part, code)
		}
	}
}
