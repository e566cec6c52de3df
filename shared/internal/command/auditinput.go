package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fleetwright/fleetwright/shared/internal/decide/audit"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/dump"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

// auditInput fills an inventory from files and from a cluster, and shows how far it has come.
type auditInput struct {
	*app
	*audit.Inventory
	// source names the dump, or the kubeconfig's context.
	source string
	// manifests holds those of the file that is being read, and overrides those of the files that had no Node.
	manifests, overrides []dump.Manifest
}

// Add implements dump.Sink.
func (in *auditInput) Add(o runtime.Object) error {
	const reportEvery = 10_000
	before := in.Pods()
	err := in.Inventory.Add(o)
	if pods := in.Pods(); pods > before && pods%reportEvery == 0 {
		in.notef("  %d pods so far", pods)
	}
	return err
}

// AddManifest implements dump.Sink.
func (in *auditInput) AddManifest(m dump.Manifest) error {
	in.manifests = append(in.manifests, m)
	return in.Inventory.AddManifest(m)
}

// read goes to the cluster only if the files are no dump.
func (in *auditInput) read(ctx context.Context, f auditFlags) error {
	for _, name := range f.files.paths {
		files := []string{name}
		if name != "-" && isDirectory(name) {
			var err error
			if files, _, err = listDirectory(name, f.files.recursive); err != nil {
				return err
			} else if len(files) == 0 {
				return fmt.Errorf("directory %s has no .yaml, .yml or .json file", name)
			}
		}
		for _, file := range files {
			if err := in.readDump(file); err != nil {
				return err
			}
		}
	}
	switch {
	case in.Nodes() > 0:
		in.CheckDump()
	case in.Pods() > 0:
		return fmt.Errorf("the files hold pods but no Node, so today's price is unknown\n  make a dump with: %s", dump.Command)
	case len(f.files.paths) > 0 && !in.HasManifests():
		return fmt.Errorf("the files hold no Node, NodePool or Pricing\n  make a dump with: %s", dump.Command)
	default:
		if err := in.readCluster(ctx, f); err != nil {
			return err
		}
	}
	// A pool that was exported and then edited looks like the cluster's own, so it wins only by coming last.
	for _, m := range in.overrides {
		if err := in.Inventory.AddManifest(m); err != nil {
			return err
		}
	}
	return nil
}

func (in *auditInput) readDump(name string) error {
	text := in.stdin
	if name == "-" {
		name = "<stdin>"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		text = file
	}
	in.notef("reading %s", name)
	if err := checkSize(text); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	before := in.Nodes()
	err := dump.Read(name, text, in)
	if in.Nodes() > before {
		in.source = cmp.Or(in.source, filepath.Base(name))
	} else {
		in.overrides = append(in.overrides, in.manifests...)
	}
	in.manifests = nil
	return err
}

// checkSize refuses a file of too many pods before any is decoded. A pipe can be read only once, so it is refused when the limit is reached.
func checkSize(text io.Reader) error {
	file, ok := text.(*os.File)
	if !ok {
		return nil
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	} else if dump.CountPods(io.NewSectionReader(file, 0, info.Size()), audit.MaxPods+1) > audit.MaxPods {
		return audit.ErrTooManyPods
	}
	return nil
}

// auditReads lists all that an audit asks of a cluster, and what is unknown without each. It cannot do without those that say nothing.
var auditReads = []struct {
	resource kube.Resource
	custom   bool
	unknown  string
}{
	{kube.Nodes, false, ""},
	{kube.Namespaces, false, "affinities that select namespaces by label are unknown"},
	{kube.DaemonSets, false, "DaemonSets are inferred from their pods"},
	{kube.Deployments, false, "no pod is taken to start its successor first, or to come back larger"},
	{kube.StatefulSets, false, "pods that were shrunk in place are taken to stay small"},
	{kube.DisruptionBudgets, false, "some of the saving may be forbidden by a PodDisruptionBudget"},
	{kube.VolumeClaims, false, "pods with volumes are taken to stay"},
	{kube.Volumes, false, "pods with volumes are taken to stay"},
	{kube.StorageClasses, false, "the zones of volumes that are yet to be made are unknown"},
	{kube.CSINodes, false, "how many volumes each Node can attach is unknown"},
	{kube.Resource(karpenter.NodePools.Path()), true, "the pools' requirements and budgets are unknown"},
	{kube.Resource(karpenter.NodeClasses.Path()), true, "the classes' disks, zones and kubelet settings are unknown"},
	{kube.Resource(karpenter.NodeOverlays.Path()), true, "overlays' prices and capacity are unknown"},
	{kube.Resource(karpenter.CapacityBuffers.Path()), true, "the room that they keep is unknown"},
	{kube.Pods, false, ""},
}

func (in *auditInput) readCluster(ctx context.Context, f auditFlags) error {
	client, err := in.connectCluster(f)
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w\n  give --kubeconfig, or give -f a dump that is made with: %s", err, dump.Command)
	}
	in.notef("reading the cluster %s", in.source)
	if pods, _ := client.Count(ctx, kube.Pods); pods > audit.MaxPods { // an error comes again below, with its advice
		return audit.ErrTooManyPods
	}
	for _, r := range auditReads {
		list, name := in.listBuiltIn, path.Base(string(r.resource))
		if r.custom {
			list = in.listCustom
		}
		switch err := list(ctx, client, r.resource); {
		case err == nil, r.custom && apierrors.IsNotFound(err): // the cluster lacks that CRD
		case r.custom && apierrors.IsForbidden(err) && client.Lacks(ctx, r.resource):
		case apierrors.IsForbidden(err) && r.unknown != "":
			in.Unknown = append(in.Unknown, audit.Unknown{Resource: name, Message: "there is no right to list them, so " + r.unknown})
		case apierrors.IsForbidden(err):
			return fmt.Errorf("%w\n  nothing can be priced without the right to list %s in the whole cluster: docs/getting-started/audit.md has a ClusterRole", err, name)
		default:
			return fmt.Errorf("%w\n  check that kubectl reaches the cluster, or choose another with --context", err)
		}
	}
	return nil
}

func (in *auditInput) connectCluster(f auditFlags) (*kube.Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil // a migration would write a file
	loaded, err := rules.Load()
	if err != nil {
		return nil, err
	}
	if in.source = cmp.Or(f.context, loaded.CurrentContext); in.source == "" {
		return nil, errNoContext
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*loaded, in.source, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if err != nil {
		return nil, err
	}
	return kube.New(config)
}

var errNoContext = errors.New("there is none, or it has no current context")

func (in *auditInput) listBuiltIn(ctx context.Context, client *kube.Client, r kube.Resource) error {
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	_, err := client.List(ctx, r, "", func(o runtime.Object) {
		if err := in.Add(o); err != nil {
			refuse(err)
		}
	})
	return cmp.Or(context.Cause(ctx), err)
}

func (in *auditInput) listCustom(ctx context.Context, client *kube.Client, r kube.Resource) error {
	items, err := kube.ListAll[json.RawMessage](ctx, client, string(r))
	for _, item := range items {
		err = cmp.Or(err, in.AddManifest(dump.Manifest{File: string(r), Text: *item, JSON: *item, Listed: true}))
	}
	return err
}
