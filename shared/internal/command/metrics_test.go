package command_test

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/command"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

func TestMetricsArePrintedAndServed(t *testing.T) {
	start(t, sandbox.Options{})
	ok(t, "apply -f - --wait", class, pool("default", "replicas: 2"))
	const launched = `karpenter_nodeclaims_created_total{nodepool="default"} 2`
	ok(t, "rollout status default")
	has(t, ok(t, "metrics"), launched, "fleetwright_hourly_price_dollars")
	has(t, fails(t, "metrics --listen 127.0.0.1"), "host:port")
	has(t, fails(t, "metrics --listen 127.0.0.1:0 --name other"), `no deployment "other"`)
	has(t, fails(t, "sandbox zonal-shift us-east-1a"), "--kubeconfig")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var notes transcript
	status := make(chan int, 1)
	go func() {
		status <- command.Run(ctx, strings.Fields("metrics --listen 127.0.0.1:0"), nil, io.Discard, &notes)
	}()
	address := regexp.MustCompile(`http://\S+`)
	for len(status) == 0 && !address.MatchString(notes.String()) {
		time.Sleep(10 * time.Millisecond)
	}
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, address.FindString(notes.String()), http.NoBody)
	check(t, err)
	response, err := http.DefaultClient.Do(get)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	has(t, string(body), launched)
	if stop(); <-status != 0 {
		t.Errorf("it did not stop cleanly: %s", &notes)
	}
}
