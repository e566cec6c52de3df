// Package infratest is what the tests of the construct and of the app share.
package infratest

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/jsii-runtime-go"
)

// Functions are the names of the functions that every deployment has.
var Functions = []string{"nodeclass", "capacity", "instance", "sweep", "catalog", "teardown"}

// FeatureFunctions are the names of the rest.
var FeatureFunctions = []string{"pods", "watcher", "webhook", "github"}

// Main runs tests with AWS pointed at loopback. Before that it gives synthesize
// a directory for output, and one of stand-in binaries.
func Main(m *testing.M, synthesize func(out, binaries string) error) {
	dir, err := os.MkdirTemp("", "fleetwright-infra")
	check(err)
	defer os.RemoveAll(dir)
	defer jsii.Close()
	for key, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing",
		"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
		"CDK_DISABLE_CLI_TELEMETRY": "true", "CDK_DISABLE_VERSION_CHECK": "1",
	} {
		check(os.Setenv(key, value))
	}
	binaries := filepath.Join(dir, "binaries")
	check(WriteBinaries(binaries))
	check(synthesize(filepath.Join(dir, "out"), binaries))
	m.Run()
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// WriteBinaries fills a directory with stand-ins, each holding its function's name.
func WriteBinaries(dir string) error {
	for _, name := range slices.Concat(Functions, FeatureFunctions) {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name, "bootstrap"), []byte(name), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// Resource is one resource of a template.
type Resource struct {
	Type       string
	Properties map[string]any
	DependsOn  []string
	Metadata   map[string]any
}

// Resources returns a template's resources by logical id, with intrinsics made
// text: a resource becomes its name, if it has one, and AWS::Region becomes Region.
func Resources(template assertions.Template) map[string]Resource {
	resources := As[map[string]Resource]((*template.ToJSON())["Resources"])
	var flatten func(v any) any
	name := func(id any) any {
		r := resources[id.(string)]
		for _, key := range []string{"QueueName", "TableName", "FunctionName", "LogGroupName", "RoleName", "Name"} {
			if name, ok := r.Properties[key].(string); ok {
				return name
			}
		}
		return strings.TrimPrefix(id.(string), "AWS::")
	}
	flatten = func(v any) any {
		switch v := v.(type) {
		case []any:
			for i := range v {
				v[i] = flatten(v[i])
			}
		case map[string]any:
			switch {
			case v["Ref"] != nil:
				return name(v["Ref"])
			case v["Fn::GetAtt"] != nil:
				return name(v["Fn::GetAtt"].([]any)[0])
			case v["Fn::Join"] != nil:
				return strings.Join(As[[]string](flatten(v["Fn::Join"].([]any)[1])), "")
			}
			for key := range v {
				v[key] = flatten(v[key])
			}
		}
		return v
	}
	for _, r := range resources {
		flatten(r.Properties)
	}
	return resources
}

// As converts a value through JSON.
func As[T any](v any) (converted T) {
	data, err := json.Marshal(v)
	check(err)
	check(json.Unmarshal(data, &converted))
	return converted
}

// Unguarded returns the ids of the resources whose deletion does not wait for the teardown.
func Unguarded(resources map[string]Resource) []string {
	guarded := map[string]bool{}
	for id, r := range resources {
		if r.Type == "Custom::FleetwrightTeardown" {
			guarded[id] = true
			for _, dependency := range r.DependsOn {
				guarded[dependency] = true
			}
		}
	}
	var ids []string
	for id := range resources {
		if !guarded[id] {
			ids = append(ids, id)
		}
	}
	return ids
}
