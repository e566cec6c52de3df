package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// shim returns an endpoint in front of moto. It passes one request at a time, and has simulated prices where moto has none.
func shim(t *testing.T) string {
	address := os.Getenv("FLEETWRIGHT_MOTO_URL")
	if address == "" {
		t.Skip("make conformance runs this")
	}
	moto, err := url.Parse(address)
	if err != nil || moto.Hostname() != "127.0.0.1" {
		t.Fatal("FLEETWRIGHT_MOTO_URL must be on 127.0.0.1")
	}
	simulated, err := awssim.New(awssim.Options{})
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(moto)
	proxy.ModifyResponse = func(r *http.Response) error {
		// After a crash half way through a stack, the CDK retries and moto reports it complete.
		if _, service := wire.Credential(r.Request); r.StatusCode >= http.StatusInternalServerError {
			t.Errorf("moto crashed on a call to %s; its log says where", service)
		}
		return nil
	}
	var turn sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, service := wire.Credential(r); service == "pricing" {
			simulated.ServeHTTP(w, r)
			return
		}
		// Or a client that is slow to send would hold the turn.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		turn.Lock()
		defer turn.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// adapt takes out of a template what moto cannot follow.
func adapt(t *testing.T, path string) {
	var template map[string]json.RawMessage
	var resources map[string]map[string]any
	data, err := os.ReadFile(path)
	must(t, errors.Join(err, json.Unmarshal(data, &template)))
	must(t, json.Unmarshal(template["Resources"], &resources))
	for id, resource := range resources {
		properties, _ := resource["Properties"].(map[string]any)
		switch kind := resource["Type"].(string); {
		case strings.HasPrefix(kind, "Custom::"), kind == "AWS::Lambda::EventSourceMapping":
			delete(resources, id) // moto would run the function in Docker; the test invokes it instead
		case kind == "AWS::Events::Rule" && properties["EventBusName"] != nil:
			bus := properties["EventBusName"].(map[string]any)["Ref"].(string) // moto crashes on a Ref to a bus
			properties["EventBusName"] = resources[bus]["Properties"].(map[string]any)["Name"]
		case kind == "AWS::Events::Rule" && properties["ScheduleExpression"] != nil:
			delete(properties, "Targets") // moto matches a schedule with every event, and crashes on its function
		case kind == "AWS::EC2::VPC":
			resource["DeletionPolicy"] = "Retain" // moto leaves its route tables, and then refuses to delete it
		}
	}
	template["Resources"], err = json.Marshal(resources)
	must(t, err)
	data, err = json.Marshal(template)
	must(t, errors.Join(err, os.WriteFile(path, data, 0o600)))
}
