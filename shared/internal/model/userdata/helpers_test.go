package userdata

import (
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

var demo = &Cluster{Name: "demo", Endpoint: "https://demo.example", CA: "Q0E=", Version: "1.35", ServiceCIDR: "10.100.0.0/16"}

// awkward holds text that means something in a shell, PowerShell, TOML, YAML or MIME.
var awkward = []string{
	"it's", `say "hi"`, "$HOME ${HOME} $(echo ran) `echo ran`", "a; echo ran & b | c > d", `back\slash\`, "two\nlines", "\n lead\n",
	"a: b # c", "- [x] {y} *z &w !v", "no", "on", "null", "~", "004210", "1e3", "1:30", "2026-03-01", "<<", " ", "a.b", `'''"""`,
	"’curly‘ Ñ 😀", "tab\tcr\r", "\u0085\u2028\x7f", "</powershell>", "\n--//\n", "--//--",
}

func class(f api.AMIFamily, userData string) *api.NodeClassSpec {
	return &api.NodeClassSpec{AMIFamily: f, UserData: userData}
}

func mustRender(t *testing.T, in Input) string {
	t.Helper()
	if in.Cluster == nil {
		in.Cluster = demo
	}
	text, err := Render(in)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

type parsedPart struct{ Type, Body string }

// readParts reads a document as nodeadm does, with the standard library.
func readParts(t *testing.T, document string) []parsedPart {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%v in %q", err, document)
		}
	}
	message, err := mail.ReadMessage(strings.NewReader(document))
	must(err)
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	must(err)
	reader := multipart.NewReader(message.Body, parameters["boundary"])
	var parts []parsedPart
	for {
		p, err := reader.NextRawPart()
		if errors.Is(err, io.EOF) {
			return parts
		}
		must(err)
		body, err := io.ReadAll(p)
		must(err)
		if strings.EqualFold(p.Header.Get("Content-Transfer-Encoding"), "base64") {
			body, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(body)), ""))
			must(err)
		}
		mediaType, _, _ := strings.Cut(p.Header.Get("Content-Type"), ";")
		parts = append(parts, parsedPart{mediaType, string(body)})
	}
}

func lastPart(t *testing.T, document string) parsedPart {
	t.Helper()
	parts := readParts(t, document)
	return parts[len(parts)-1]
}

func fullKubelet() api.Kubelet {
	return api.Kubelet{
		ClusterDNS: []string{"10.0.0.2"}, MaxPods: new(int32(40)),
		KubeReserved: api.Resources{"memory": "1Gi", "cpu": "1"}, SystemReserved: api.Resources{"pid": "100"},
		EvictionHard: map[string]string{"memory.available": "5%"}, EvictionSoft: map[string]string{"nodefs.available": "2Gi"},
		EvictionSoftGracePeriod: map[string]api.Duration{"nodefs.available": "1m"}, EvictionMaxPodGracePeriod: new(int32(60)),
		ImageGCHighThresholdPercent: new(int32(80)), ImageGCLowThresholdPercent: new(int32(0)), CPUCFSQuota: new(false),
	}
}
