package karpenter

import (
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwright/fleetwright/shared/api"
)

// CRDsPath is the collection of CustomResourceDefinitions.
const CRDsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// CRD is a CustomResourceDefinition.
type CRD struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              crdSpec `json:"spec"`
}

type crdSpec struct {
	Group    string       `json:"group"`
	Names    crdNames     `json:"names"`
	Scope    string       `json:"scope"`
	Versions []crdVersion `json:"versions"`
}

type crdNames struct {
	Kind       api.Kind `json:"kind"`
	Plural     string   `json:"plural"`
	ShortNames []string `json:"shortNames,omitempty"`
	Categories []string `json:"categories"`
}

type crdVersion struct {
	Name    string   `json:"name"`
	Served  bool     `json:"served"`
	Storage bool     `json:"storage"`
	Columns []column `json:"additionalPrinterColumns"`
	Schema  struct {
		Root *schema `json:"openAPIV3Schema"`
	} `json:"schema"`
	Subresources struct {
		Status struct{} `json:"status"`
		Scale  *scale   `json:"scale,omitempty"`
	} `json:"subresources"`
}

type scale struct {
	Spec   string `json:"specReplicasPath"`
	Status string `json:"statusReplicasPath"`
}

// column is one of kubectl get. With a Priority, only -o wide shows it.
type column struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Path     string `json:"jsonPath"`
	Priority int    `json:"priority,omitempty"`
}

type schema struct {
	Type        string             `json:"type,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
	IntOrString bool               `json:"x-kubernetes-int-or-string,omitempty"`
	Open        bool               `json:"x-kubernetes-preserve-unknown-fields,omitempty"`
}

// CRDs returns definitions of the served resources, with Karpenter's names and columns. Their schemas give only
// the fields and their types: the manifest reader judges the rest, and says so in the object's Ready condition.
func CRDs() []*CRD {
	text := func(name, path string) column { return column{Name: name, Type: "string", Path: path} }
	label := func(name, key string) column {
		return text(name, ".metadata.labels."+strings.ReplaceAll(key, ".", `\.`))
	}
	condition := func(name string) column { return text(name, `.status.conditions[?(@.type=="`+name+`")].status`) }
	wide := func(c column) column { c.Priority = 1; return c }
	ready, age := condition(api.Ready), column{Name: "Age", Type: "date", Path: ".metadata.creationTimestamp"}
	weight := wide(column{Name: "Weight", Type: "integer", Path: ".spec.weight"})

	classes := define[api.NodeClassSpec, ClassStatus](NodeClasses, ready, age, wide(text("Role", ".spec.role")))
	classes.Spec.Names.ShortNames = []string{"ec2nc", "ec2ncs"}
	pools := define[api.NodePoolSpec, PoolStatus](NodePools,
		text("NodeClass", ".spec.template.spec.nodeClassRef.name"), text("Nodes", ".status.resources.nodes"), ready, age,
		weight, wide(text("CPU", ".status.resources.cpu")), wide(text("Memory", ".status.resources.memory")))
	pools.Spec.Versions[0].Subresources.Scale = &scale{".spec.replicas", ".status.nodes"}
	overlays := define[api.NodeOverlaySpec, struct{}](NodeOverlays, ready, age, weight)
	overlays.Spec.Names.ShortNames = []string{"overlays"}
	claims := define[ClaimSpec, ClaimStatus](NodeClaims,
		label("Type", "node.kubernetes.io/instance-type"), label("Capacity", "karpenter.sh/capacity-type"), label("Zone", "topology.kubernetes.io/zone"),
		text("Node", ".status.nodeName"), ready, age, wide(text("ImageID", ".status.imageID")), wide(text("ID", ".status.providerID")),
		wide(label("NodePool", TagNodePool)), wide(text("NodeClass", ".spec.nodeClassRef.name")), wide(condition(api.Drifted)))
	buffers := define[BufferSpec, BufferStatus](CapacityBuffers,
		text("Strategy", ".status.provisioningStrategy"), text("PodTemplate", ".status.podTemplateRef.name"), column{Name: "Replicas", Type: "integer", Path: ".status.replicas"},
		text("ConditionsType", ".status.conditions[*].type"), text("ConditionsStatus", ".status.conditions[*].status"), text("ConditionsReason", ".status.conditions[*].reason"), age)
	buffers.Spec.Scope, buffers.Spec.Names.ShortNames, buffers.Spec.Names.Categories = "Namespaced", []string{"cb"}, []string{"autoscaling"}
	return []*CRD{classes, pools, overlays, claims, buffers}
}

func define[Spec, Status any](r Resource, columns ...column) *CRD {
	status := schemaOf(reflect.TypeFor[Status]())
	status.Properties["conditions"] = schemaOf(reflect.TypeFor[api.Conditions]())
	version := crdVersion{Name: r.Version, Served: true, Storage: true, Columns: columns}
	version.Schema.Root = &schema{Type: "object", Properties: map[string]*schema{"spec": schemaOf(reflect.TypeFor[Spec]()), "status": status}}
	return &CRD{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: r.CRD()},
		Spec: crdSpec{
			Group: r.Group, Scope: "Cluster", Versions: []crdVersion{version},
			Names: crdNames{Kind: r.Kind, Plural: r.Plural, Categories: []string{"karpenter"}},
		},
	}
}

func schemaOf(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[api.Quantity](), reflect.TypeFor[Amount](), reflect.TypeFor[intstr.IntOrString]():
		return &schema{IntOrString: true}
	case reflect.TypeFor[time.Time](), reflect.TypeFor[metav1.Time]():
		return &schema{Type: "string"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Struct:
		s := &schema{Type: "object", Properties: map[string]*schema{}}
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "-" {
				s.Open = true // kubelet's other settings
			} else if name != "" {
				s.Properties[name] = schemaOf(field.Type)
			}
		}
		return s
	case reflect.Map:
		return &schema{Type: "object", Values: schemaOf(t.Elem())}
	case reflect.Slice:
		return &schema{Type: "array", Items: schemaOf(t.Elem())}
	case reflect.String:
		return &schema{Type: "string"}
	case reflect.Bool:
		return &schema{Type: "boolean"}
	default:
		return &schema{Type: "integer"}
	}
}
