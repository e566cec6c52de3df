package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
)

var extensions = []string{"yaml", "yml", "json"}

// filesFlag adds -f to a command.
func filesFlag(cmd *cobra.Command) *[]string {
	paths := cmd.Flags().StringArrayP("filename", "f", nil, "a file of manifests, a directory of such files, or - for stdin; may be repeated")
	_ = cmd.MarkFlagFilename("filename", extensions...)
	return paths
}

// readManifests reads what -f names and prints its warnings. It fails with the problems of all files at once.
func (a *app) readManifests(ctx context.Context, paths []string) ([]api.Manifest, error) {
	files, err := expand(paths)
	if err != nil {
		return nil, err
	}
	var manifests []api.Manifest
	var failures []error
	for _, file := range files {
		docs, err := a.readFile(ctx, file)
		failures = append(failures, err)
		for _, d := range docs {
			manifests = append(manifests, d.Manifest)
			for _, warning := range d.Warnings {
				a.notef("warning: %s", warning)
			}
		}
	}
	return manifests, errors.Join(failures...)
}

func expand(paths []string) (files []string, err error) {
	if len(paths) == 0 {
		return nil, errors.New("no manifests given: add -f FILE, -f DIRECTORY, or -f - for stdin")
	}
	for _, path := range paths {
		if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		before := len(files)
		for _, e := range entries {
			extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(e.Name()), "."))
			if !e.IsDir() && !strings.HasPrefix(e.Name(), ".") && slices.Contains(extensions, extension) {
				files = append(files, filepath.Join(path, e.Name()))
			}
		}
		if len(files) == before {
			return nil, fmt.Errorf("directory %s has no .yaml, .yml or .json file; its subdirectories are not read", path)
		}
	}
	return files, nil
}

func (a *app) readFile(ctx context.Context, name string) ([]manifest.Document, error) {
	in := a.stdin
	if name == "-" {
		name = "<stdin>"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	// A read from a terminal or a pipe cannot be cancelled, only left behind.
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(in, manifest.MaxBytes+1))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return nil, err
		}
		return manifest.Read(name, data)
	}
}

func (a *app) validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate -f FILE", Short: "Check manifests, offline", Args: noArgs,
		Long:    "Check manifests as the workers will, with no call to AWS. Each problem names its file, line, field and fix.",
		Example: "  fleetwright validate -f pool.yaml\n  helm template . | fleetwright validate -f -",
	}
	files := filesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		manifests, err := a.readManifests(cmd.Context(), *files)
		if err == nil {
			a.notef("%s valid", plural.Count(len(manifests), "manifest"))
		}
		return err
	}
	return cmd
}
