package command

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// sdkBody is a request's body as the SDK leaves it once the reply has come. See package httpclient.
type sdkBody struct {
	io.ReadCloser
	asked *bool
}

func (b sdkBody) WriteTo(io.Writer) (int64, error) {
	*b.asked = true
	return 0, io.EOF
}

func TestTheCommandLineDoesNotRepeatACallWhoseReplyComesEarly(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	for name, value := range map[string]string{
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing", "AWS_ENDPOINT_URL": server.URL,
	} {
		t.Setenv(name, value)
	}
	r, err := (&app{name: "demo", region: "us-east-1"}).connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var asked bool
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, sdkBody{io.NopCloser(strings.NewReader("{}")), &asked})
	if err != nil {
		t.Fatal(err)
	}
	request.ContentLength = 2
	reply, err := r.aws.HTTPClient.Do(request)
	if err != nil || asked {
		t.Fatalf("net/http called WriteTo: %t, and the error is %v", asked, err)
	}
	reply.Body.Close()
}
