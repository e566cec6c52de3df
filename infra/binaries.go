package infra

import (
	"debug/elf"
	"debug/macho"
	"debug/pe"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	functionsPath = "github.com/fleetwright/fleetwright/functions/"
	// maxBinaryBytes guards cold starts. One import that defeats dead-code elimination triples a binary.
	maxBinaryBytes = 25_000_000
	// maxClusterBinaryBytes is for the functions that link Kubernetes' client and types.
	maxClusterBinaryBytes = 35_000_000
)

// bootstrap is where a function's binary lies, under the name that Lambda's runtime starts.
func bootstrap(dir, name string) string { return filepath.Join(dir, name, "bootstrap") }

// build compiles the functions into dir, at the version that the calling module requires.
func build(dir string, functions []function) error {
	// The linker's output stays, so that an unchanged binary is not linked again.
	linked := filepath.Join(dir, "linked")
	args := []string{"build", "-trimpath", "-tags", "lambda.norpc", "-ldflags=-s -w", "-o", linked + string(filepath.Separator)}
	for _, fn := range functions {
		args = append(args, functionsPath+fn.Name)
	}
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=arm64")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the functions, which needs Go and a working directory in your module: %w\n%s", err, out)
	}
	for _, fn := range functions {
		binary, err := os.ReadFile(filepath.Join(linked, fn.Name))
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Join(dir, fn.Name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(bootstrap(dir, fn.Name), binary, 0o755); err != nil {
			return err
		}
	}
	return nil
}

func checkBinaries(dir string, functions []function) error {
	for _, fn := range functions {
		path := bootstrap(dir, fn.Name)
		info, err := os.Stat(path)
		if err != nil {
			return fmt.Errorf("function %s has no binary; build it, or leave the binaries setting out: %w", fn.Name, err)
		}
		limit := int64(maxBinaryBytes)
		if fn.Feature == podsFeature {
			limit = maxClusterBinaryBytes
		}
		if info.Size() > limit {
			return fmt.Errorf("%s is %.1f MB, over the limit of %d MB; strip it, and look for <ReflectMethod> with -ldflags=-dumpdep",
				path, float64(info.Size())/1e6, limit/1_000_000)
		}
		if platform := foreignPlatform(path); platform != "" {
			return fmt.Errorf("%s is built for %s, and the functions run on linux/arm64; build it with GOOS=linux GOARCH=arm64", path, platform)
		}
	}
	return nil
}

// foreignPlatform names the platform of an executable that Lambda could not start. A bootstrap may also be a script.
func foreignPlatform(path string) string {
	if f, err := elf.Open(path); err == nil {
		defer f.Close()
		if f.Machine != elf.EM_AARCH64 {
			return strings.ToLower(strings.TrimPrefix(f.Machine.String(), "EM_"))
		}
	}
	if f, err := macho.Open(path); err == nil {
		defer f.Close()
		return "macOS"
	}
	if f, err := pe.Open(path); err == nil {
		defer f.Close()
		return "Windows"
	}
	return ""
}
