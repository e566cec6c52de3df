package dump

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/workload"
)

var kinds = map[string]func() runtime.Object{
	"Node":                  func() runtime.Object { return &corev1.Node{} },
	"Pod":                   func() runtime.Object { return &corev1.Pod{} },
	"Namespace":             func() runtime.Object { return &corev1.Namespace{} },
	"PersistentVolume":      func() runtime.Object { return &corev1.PersistentVolume{} },
	"PersistentVolumeClaim": func() runtime.Object { return &corev1.PersistentVolumeClaim{} },
	"DaemonSet":             func() runtime.Object { return &appsv1.DaemonSet{} },
	"Deployment":            func() runtime.Object { return &appsv1.Deployment{} },
	"StatefulSet":           func() runtime.Object { return &appsv1.StatefulSet{} },
	"PodDisruptionBudget":   func() runtime.Object { return &policyv1.PodDisruptionBudget{} },
	"StorageClass":          func() runtime.Object { return &storagev1.StorageClass{} },
	"CSINode":               func() runtime.Object { return &storagev1.CSINode{} },
}

// trimming skips the fields that are large or secret, and that no decision reads.
var trimming = json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
	skip[[]corev1.EnvVar](), skip[[]metav1.ManagedFieldsEntry](), skip[[]corev1.ContainerImage](), skip[[]corev1.VolumeMount](),
	skip[[]corev1.VolumeMountStatus](), skip[corev1.Probe](), skip[corev1.ProjectedVolumeSource](), skip[corev1.ContainerState](),
	skip[[]appsv1.DeploymentCondition](),
	json.UnmarshalFunc(func(text []byte, q *resource.Quantity) (err error) {
		*q, err = workload.ParseQuantity(strings.Trim(string(text), `"`))
		return err
	}),
)))

func skip[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ *T) error { return d.SkipValue() })
}

// add passes one object on. The items of a list such as a PodList have no kind of their own.
func (r *reader) add(m Manifest, listKind string) error {
	r.limit.N = maxObjectBytes
	typeMeta, err := typeOf(m.JSON)
	if err != nil {
		return err
	}
	kind := cmp.Or(typeMeta.Kind, strings.TrimSuffix(listKind, "List"))
	switch {
	case isManifest(typeMeta.APIVersion, api.Kind(kind)):
		m.File, m.Text, m.JSON = r.file, bytes.Clone(m.Text), bytes.Clone(m.JSON)
		return r.sink.AddManifest(m)
	case kind == "":
		return errNoObject
	case isCustom(typeMeta.APIVersion):
		return nil
	case kinds[kind] == nil:
		return checkSpelling(kind)
	}
	object := kinds[kind]()
	if err := json.Unmarshal(m.JSON, object, trimming); err != nil {
		return describeFault(kind, object, err)
	}
	return r.sink.Add(object)
}

// typeOf stops as soon as it has both fields, which kubectl prints first.
func typeOf(object []byte) (t metav1.TypeMeta, _ error) {
	d := jsontext.NewDecoder(bytes.NewBuffer(object), lenient)
	if token, _ := d.ReadToken(); token.Kind() != '{' {
		return t, errNoObject
	}
	for d.PeekKind() == '"' && (t.Kind == "" || t.APIVersion == "") {
		name, _ := d.ReadToken() // the caller has checked the syntax
		var err error
		switch name.String() {
		case "kind":
			err = json.UnmarshalDecode(d, &t.Kind)
		case "apiVersion":
			err = json.UnmarshalDecode(d, &t.APIVersion)
		default:
			err = d.SkipValue()
		}
		if err != nil {
			return t, errNoObject
		}
	}
	return t, nil
}

// KindBuffer is that of Karpenter's CapacityBuffers, which are of another group.
const KindBuffer api.Kind = "CapacityBuffer"

// isManifest is also true of one whose kind or version is mistyped, so that it is refused and not skipped.
func isManifest(apiVersion string, kind api.Kind) bool {
	switch kind {
	case api.KindNodeClaim:
		return false
	case api.KindPricing, api.KindNodePool, api.KindNodeClass, api.KindNodeOverlay, KindBuffer:
		return true
	}
	return strings.HasPrefix(apiVersion, "karpenter.") || strings.HasPrefix(apiVersion, "fleetwright")
}

// isCustom is true of another project's kind that has the name of one of Kubernetes', as Longhorn's Node has.
func isCustom(apiVersion string) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	return strings.Contains(group, ".") && group != storagev1.GroupName
}

// checkSpelling refuses a kind that was meant to be one that is read. To skip it would leave a Node or a budget out.
func checkSpelling(kind string) error {
	for known := range kinds {
		if strings.EqualFold(strings.TrimRight(norm.NFKC.String(kind), ". "), known) {
			return fmt.Errorf("%q is not a kind: write %s", kind, known)
		}
	}
	return nil
}

// describeFault names the field, and never quotes its value.
func describeFault(kind string, object runtime.Object, err error) error {
	fault, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := strings.Join(slices.Collect(fault.JSONPointer.Tokens()), ".")
	if name := object.(metav1.Object).GetName(); name != "" { // or the fault came before it
		kind += fmt.Sprintf(" %q", name)
	}
	return fmt.Errorf("%s: %s is not as Kubernetes writes it", kind, field)
}
