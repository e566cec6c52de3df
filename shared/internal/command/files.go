package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/workload"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

var extensions = []string{"yaml", "yml", "json"}

// fileFlags holds -f and -R.
type fileFlags struct {
	paths     []string
	recursive bool
	// withWorkloads takes Deployments and the like too.
	withWorkloads bool
	// podsOn, if set, asks the deployment. It is called only if that decides whether a warning holds.
	podsOn func() bool
}

// filesFlag adds -f and -R to a command.
func filesFlag(cmd *cobra.Command) *fileFlags {
	var f fileFlags
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "a file of manifests, a directory of such files, or - for stdin; may be repeated")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "read the subdirectories of -f too")
	_ = cmd.MarkFlagFilename("filename", extensions...)
	return &f
}

// input is what -f names, once read.
type input struct {
	manifests []api.Manifest
	warnings  manifest.Problems
	// workloads is nil unless they were asked for.
	workloads *workload.Set
	// foreign lists the files that are another tool's, and unread the subdirectories with files that -R would read.
	foreign, unread []string
}

// readManifests reads what -f names and prints its warnings. It fails with the problems of all files at once.
func (a *app) readManifests(ctx context.Context, files fileFlags) (*input, error) {
	in, failures := a.load(ctx, files)
	if len(in.foreign) > 0 {
		a.notef("note: skipped what holds no manifest of ours: %s", firstFew(in.foreign))
	}
	if in.workloads != nil && len(in.workloads.Skipped) > 0 {
		a.notef("note: skipped the kinds that are not priced: %s", firstFew(in.workloads.Skipped))
	}
	if len(in.unread) > 0 {
		a.notef("note: skipped subdirectories, which -R reads: %s", firstFew(in.unread))
	}
	if rest := manifest.WithPodsOn(in.warnings); len(rest) < len(in.warnings) {
		podsOn := deployment.FromEnv(os.Getenv, "").Pods || files.podsOn != nil && files.podsOn()
		if podsOn || files.withWorkloads && a.remote != nil && a.isUndeployed(ctx, a.remote) { // the plan for a new deployment has them on
			in.warnings = rest
		}
	}
	for _, warning := range in.warnings {
		a.notef("warning: %s", warning)
	}
	return in, errors.Join(failures...)
}

func (a *app) load(ctx context.Context, files fileFlags) (in *input, failures []error) {
	in = &input{}
	if files.withWorkloads {
		in.workloads = &workload.Set{}
	}
	if len(files.paths) == 0 {
		return in, []error{errors.New("no manifests given: add -f FILE, -f DIRECTORY, or -f - for stdin")}
	}
	for _, path := range files.paths {
		if path != "-" && isDirectory(path) {
			failures = append(failures, a.loadDirectory(ctx, in, path, files.recursive)...)
		} else if data, err := a.readFile(ctx, path); err != nil {
			failures = append(failures, err)
		} else if err := in.add(path, data); err != nil {
			failures = append(failures, err)
		}
	}
	if in.count() == 0 && len(failures) == 0 {
		failures = append(failures, errors.New("the files hold no manifest, and no Deployment, StatefulSet, DaemonSet, Job or Pod"))
	}
	return in, failures
}

func (in *input) count() int {
	if in.workloads == nil {
		return len(in.manifests)
	}
	return len(in.manifests) + len(in.workloads.Workloads())
}

func (a *app) loadDirectory(ctx context.Context, in *input, dir string, recursive bool) (failures []error) {
	files, unread, err := listDirectory(dir, recursive)
	if err != nil {
		return []error{err}
	}
	in.unread = append(in.unread, unread...)
	before := in.count()
	for _, file := range files {
		if data, err := a.readFile(ctx, file); err != nil {
			failures = append(failures, err)
		} else if in.workloads == nil && manifest.Foreign(data) {
			in.foreign = append(in.foreign, file)
		} else if err := in.add(file, data); err != nil {
			failures = append(failures, err)
		}
	}
	if in.count() == before && len(failures) == 0 {
		return []error{fmt.Errorf("directory %s has no .yaml, .yml or .json file that holds a manifest", dir)}
	}
	return failures
}

func (in *input) add(name string, data []byte) error {
	if name == "-" {
		name = "<stdin>"
	}
	docs, err := in.read(name, data)
	for _, d := range docs {
		in.manifests = append(in.manifests, d.Manifest)
		in.warnings = append(in.warnings, d.Warnings...)
	}
	return err
}

func (in *input) read(name string, data []byte) ([]manifest.Document, error) {
	if in.workloads == nil {
		return manifest.Read(name, data)
	}
	before := in.count()
	docs, warnings, err := manifest.ReadMixed(name, data, in.workloads.Add)
	in.warnings = append(in.warnings, warnings...)
	if err == nil && len(docs) == 0 && in.count() == before {
		in.foreign = append(in.foreign, name)
	}
	return docs, err
}

// listDirectory returns the files to read, in lexical order, and the subdirectories that hold more. It leaves out hidden ones.
func listDirectory(dir string, recursive bool) (files, unread []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error {
		top, _, nested := strings.Cut(path, "/")
		switch hidden := path != "." && strings.HasPrefix(filepath.Base(path), "."); {
		case err != nil && (recursive || path == "."):
			return fmt.Errorf("reading %s: %w", dir, err)
		case hidden && e.IsDir():
			return fs.SkipDir
		case hidden || e.IsDir():
		case e.Type() == fs.ModeSymlink && isDirectory(filepath.Join(dir, path)):
			unread = append(unread, filepath.Join(dir, path)+" (a link: name it with -f)")
		case !slices.Contains(extensions, strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))):
		case nested && !recursive:
			unread = append(unread, filepath.Join(dir, top))
			return fs.SkipDir
		default:
			files = append(files, filepath.Join(dir, path))
		}
		return nil
	})
	return files, slices.Compact(unread), err
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func firstFew(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// readFile reads one byte past the higher limit, so that the manifest reader can refuse it.
func (a *app) readFile(ctx context.Context, name string) ([]byte, error) {
	in := a.stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	var data []byte
	if err := unlessInterrupted(ctx, func() (err error) {
		data, err = io.ReadAll(io.LimitReader(in, manifest.MaxMixedBytes+1))
		return err
	}); err != nil {
		return nil, err
	}
	return data, nil
}
