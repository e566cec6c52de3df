package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// root is the repository, and scratch holds what the tests share.
var root, scratch string

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "sam" {
		if err := standInSAM(); err != nil {
			log.Fatal(err)
		}
		return
	}
	var err, rootErr error
	root, rootErr = filepath.Abs("../../../..")
	if scratch, err = os.MkdirTemp("", "fleetwright-conformance"); errors.Join(err, rootErr) != nil {
		log.Fatal(err, rootErr)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// binary is in a folder that is kept, so that `make conformance` does not link again what `make test` has linked.
func binary(name string) string { return filepath.Join(root, "build", "bin", name) }

// buildBinaries builds the functions for this machine, and the emulator, which has a module of its own.
var buildBinaries = sync.OnceValue(func() error {
	return errors.Join(goBuild(root, "./functions/..."), goBuild(filepath.Join(root, "tools", "emulator"), "tool"))
})

func goBuild(module string, packages ...string) error {
	// `make conformance` runs these tests in two processes.
	folderErr := os.MkdirAll(binary(""), 0o755)
	folder, err := os.Open(binary(""))
	if err := errors.Join(folderErr, err); err != nil {
		return err
	}
	defer folder.Close()
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	cmd := exec.Command("go", append([]string{"build", "-ldflags=-s -w", "-o", binary("") + "/"}, packages...)...)
	cmd.Dir = module
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}

func assembly() string { return filepath.Join(scratch, "assembly") }

// prepare synthesizes as `make invoke` does, except that each function's code is the path of its native binary.
var prepare = sync.OnceValue(func() error {
	// Go's test cache knows only of the files that this process reads.
	for _, dir := range []string{"infra", "functions", "shared/worker"} {
		if err := filepath.Walk(filepath.Join(root, dir), func(_ string, _ os.FileInfo, err error) error { return err }); err != nil {
			return err
		}
	}
	pointers := filepath.Join(scratch, "pointers")
	for _, f := range deployment.Functions(deployment.Features()...) {
		dir := filepath.Join(pointers, f.Name)
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "bootstrap"), []byte(binary(f.Name)), 0o600)); err != nil {
			return err
		}
	}
	return errors.Join(buildBinaries(), synthesize(context.Background(), root, assembly(), "cluster=demo", "pods=true", "github=true", "binaries="+pointers))
})

// standIns makes a PATH that has only these programs, each a shell script. A script that is "emulator" is standInSAM.
func standIns(t *testing.T, scripts map[string]string) {
	dir := t.TempDir()
	for name, script := range scripts {
		if script == "emulator" {
			self, err := os.Executable()
			must(t, errors.Join(err, os.Symlink(self, filepath.Join(dir, name))))
		} else {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
		}
	}
	t.Setenv("PATH", dir)
}

// dockerOn is a stand-in whose bridge is loopback.
func dockerOn(info string) string {
	return fmt.Sprintf(`case $1 in info) echo %s;; network) echo fd00::1 127.0.0.1;; *) exit 2;; esac`, info)
}

// standInSAM does what `sam local invoke` does, with the emulator that SAM's containers run, and no container.
// Like SAM, it succeeds whatever the handler answers.
func standInSAM() error {
	flags := flag.NewFlagSet("sam", flag.ExitOnError)
	template, eventFile, variablesFile := flags.String("template", "", ""), flags.String("event", "", ""), flags.String("env-vars", "", "")
	flags.String("region", "", "")
	if len(os.Args) < 4 || os.Args[1] != "local" || os.Args[2] != "invoke" {
		return fmt.Errorf("no such command: %v", os.Args)
	}
	parseErr := flags.Parse(os.Args[4:])
	d, defineErr := define(*template, os.Args[3])
	code, codeErr := os.ReadFile(filepath.Join(d.Metadata.Path, d.Properties.Handler))
	payload, eventErr := os.ReadFile(*eventFile)
	data, err := os.ReadFile(*variablesFile)
	var variables struct{ Parameters map[string]string }
	if err := errors.Join(parseErr, defineErr, codeErr, eventErr, err, json.Unmarshal(data, &variables)); err != nil {
		return err
	}
	if endpoint := variables.Parameters["AWS_ENDPOINT_URL"]; !strings.HasPrefix(endpoint, "http://127.0.0.1:") {
		return fmt.Errorf("endpoint %q is not on loopback", endpoint)
	}
	emulator := filepath.Join(filepath.Dir(string(code)), "aws-lambda-rie")
	l, err := startLambda(context.Background(), emulator, string(code), d, variables.Parameters, os.Stderr)
	if err != nil {
		return err
	}
	defer l.stop()
	answer, err := l.invoke(payload)
	fmt.Printf("%s\n", answer)
	return err
}
