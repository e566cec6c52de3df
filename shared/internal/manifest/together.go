package manifest

import (
	"fmt"
	"reflect"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
)

// warnTogether warns of what only shows when valid manifests are seen side by side.
func warnTogether(readings []reading) {
	latest := map[api.Ref]reading{}
	for _, r := range readings {
		ref := r.manifest.Ref()
		if ref.Name == "" || ref.Kind == api.KindSignal {
			continue
		}
		if earlier, ok := latest[ref]; ok && !reflect.DeepEqual(earlier.manifest, r.manifest) {
			r.at.Key("metadata", "name").Warn(fmt.Sprintf("%s is also on line %d, and differs there", ref, earlier.at.Node().Line), "rename or remove one")
		}
		latest[ref] = r
	}
	for _, r := range readings {
		pool, ok := r.manifest.(*api.NodePool)
		if !ok {
			continue
		}
		ref := api.Ref{Kind: api.KindNodeClass, Name: pool.Spec.Template.Spec.NodeClassRef.Name}
		if class, ok := latest[ref].manifest.(*api.EC2NodeClass); ok && amifamily.Of(&class.Spec) == api.Custom {
			warnOfCustomClass(r.at.Key("spec", "template"), ref.Name)
		}
	}
}

func warnOfCustomClass(template strict.Field, class string) {
	for _, at := range []strict.Field{template.Key("metadata", "labels"), template.Key("spec", "taints"), template.Key("spec", "startupTaints")} {
		if at.Set() {
			at.Warn(fmt.Sprintf("does not reach kubelet, because class %q brings its own boot data", class),
				"if the machines join a cluster, set these in that boot data too")
		}
	}
}
