package conformance

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

type object = map[string]any

// provider keeps the provider from looking for credentials anywhere but in the environment, where command puts its endpoint too.
const provider = `provider "aws" {
  skip_metadata_api_check = true
  max_retries             = 2
}`

// module is a copy of the Terraform module, with stand-ins for the functions' zips.
type module struct {
	t                     *testing.T
	dir, prefix, endpoint string
}

func newModule(t *testing.T, endpoint string) *module {
	m := &module{t, t.TempDir(), os.Getenv("FLEETWRIGHT_TOFU"), endpoint}
	if m.prefix == "" {
		t.Skip("make conformance runs this")
	}
	source := filepath.Join(root, "terraform")
	files, err := filepath.Glob(filepath.Join(source, "*.tf"))
	must(t, errors.Join(err, os.CopyFS(filepath.Join(m.dir, "generated"), os.DirFS(filepath.Join(source, "generated")))))
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		m.write(filepath.Base(file), text)
	}
	m.write("provider.tf", []byte(provider))
	m.release("v1")
	m.init()
	return m
}

func (m *module) init() { m.succeed("init", "-plugin-dir="+filepath.Join(m.prefix, "plugins")) }

func (m *module) write(name string, data []byte) {
	path := filepath.Join(m.dir, name)
	must(m.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o600)))
}

// release replaces the zips, as unpacking another version does.
func (m *module) release(version string) {
	for _, f := range deployment.Functions(deployment.Features()...) {
		var packed bytes.Buffer
		archive := zip.NewWriter(&packed)
		entry, err := archive.Create("bootstrap")
		must(m.t, err)
		_, err = fmt.Fprint(entry, f.Name, version)
		must(m.t, errors.Join(err, archive.Close()))
		m.write("functions/"+f.Name+".zip", packed.Bytes())
	}
}

func (m *module) set(variables object) {
	text, err := json.Marshal(variables)
	must(m.t, err)
	m.write("terraform.tfvars.json", text)
}

func (m *module) run(verb string, args ...string) (string, error) {
	cmd := command(m.t.Context(), m.endpoint, filepath.Join(m.prefix, "bin", "tofu"), append([]string{verb}, args...)...)
	cmd.Dir, cmd.Env = m.dir, append(cmd.Env, "CHECKPOINT_DISABLE=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color", "TF_CLI_CONFIG_FILE="+os.DevNull)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (m *module) succeed(verb string, args ...string) string {
	m.t.Helper()
	out, err := m.run(verb, args...)
	if err != nil {
		m.t.Fatalf("tofu %s: %v\n%s", verb, err, out)
	}
	return out
}

// resources lists the addresses in the state.
func (m *module) resources() []string { return strings.Fields(m.succeed("state", "list")) }
