package scheduling

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// storage is the part of a Cluster that says where volumes can be used.
type storage struct {
	claims  map[types.NamespacedName]claim
	volumes map[string]volume
	classes map[string]storageClass
	// staticVolumes holds those of each class by the hostname that they are local to, or "", and then by name.
	staticVolumes map[string]map[string]map[string]volume
	// attachLimits is by Node, then each driver that has registered there. attachments is by Node, then name.
	attachLimits map[string]map[string]int
	attachments  map[string]map[string]*storagev1.VolumeAttachment
	// attachedTo holds each attachment's Node.
	attachedTo map[string]string
}

// claim is a PersistentVolumeClaim.
type claim struct {
	volume, class       string
	deleting, singlePod bool
	// singleNode is set if it is only ReadWriteOnce.
	singleNode bool
	bytes      int64
}

// volume is a PersistentVolume.
type volume struct {
	driver string
	// where must all match a Node.
	where []*corev1.NodeSelector

	class string
	// hostname is set for a local volume. available is set while no claim has it.
	hostname  string
	available bool
	bytes     int64
}

type storageClass struct {
	volume
	waitsForPod, isDefault bool
	// isStatic is set if it has no provisioner, so that a claim must find a volume that exists.
	isStatic bool
}

const ebsDriver = "ebs.csi.aws.com"

func newStorage() storage {
	return storage{
		claims: map[types.NamespacedName]claim{}, volumes: map[string]volume{}, classes: map[string]storageClass{},
		staticVolumes: map[string]map[string]map[string]volume{},
		attachLimits:  map[string]map[string]int{}, attachments: map[string]map[string]*storagev1.VolumeAttachment{}, attachedTo: map[string]string{},
	}
}

func (s *storage) setStorage(obj runtime.Object) (changed bool) {
	switch o := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		c := claimOf(&o.Spec)
		c.deleting = o.DeletionTimestamp != nil
		return put(s.claims, nameOf(o), c)
	case *corev1.PersistentVolume:
		v := volumeOf(o)
		s.unlinkStatic(o.Name)
		s.linkStatic(o.Name, v)
		return put(s.volumes, o.Name, v)
	case *storagev1.StorageClass:
		return put(s.classes, o.Name, storageClassOf(o))
	case *storagev1.CSINode:
		limits := map[string]int{}
		for _, d := range o.Spec.Drivers {
			limits[d.Name] = math.MaxInt
			if d.Allocatable != nil && d.Allocatable.Count != nil {
				limits[d.Name] = int(*d.Allocatable.Count)
			}
		}
		return put(s.attachLimits, o.Name, limits)
	case *storagev1.VolumeAttachment:
		trimmed := &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: o.Name, DeletionTimestamp: o.DeletionTimestamp}, Spec: o.Spec}
		trimmed.Status.Attached = o.Status.Attached
		s.attachedTo[o.Name] = o.Spec.NodeName
		return put(inner(s.attachments, o.Spec.NodeName), o.Name, trimmed)
	}
	return false
}

func (s *storage) deleteStorage(obj runtime.Object) {
	switch o := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		delete(s.claims, nameOf(o))
	case *corev1.PersistentVolume:
		s.unlinkStatic(o.Name)
		delete(s.volumes, o.Name)
	case *storagev1.StorageClass:
		delete(s.classes, o.Name)
	case *storagev1.CSINode:
		delete(s.attachLimits, o.Name)
	case *storagev1.VolumeAttachment:
		deleteInner(s.attachments, s.attachedTo[o.Name], o.Name)
		delete(s.attachedTo, o.Name)
	}
}

func claimOf(spec *corev1.PersistentVolumeClaimSpec) claim {
	only := func(mode corev1.PersistentVolumeAccessMode) bool {
		return len(spec.AccessModes) == 1 && spec.AccessModes[0] == mode
	}
	c := claim{volume: spec.VolumeName, singlePod: only(corev1.ReadWriteOncePod), singleNode: only(corev1.ReadWriteOnce), bytes: spec.Resources.Requests.Storage().Value()}
	if spec.StorageClassName != nil {
		c.class = *spec.StorageClassName
	}
	return c
}

// driverOf returns the driver of a claim's volume, or of the one that it will get.
func (s *storage) driverOf(c claim) string {
	if backing, bound := s.volumes[c.volume]; bound {
		return backing.driver
	}
	return s.classes[c.class].driver
}

func (s *storage) defaultClass() (name string) {
	for candidate, class := range s.classes {
		if class.isDefault {
			name = max(name, candidate)
		}
	}
	return name
}

func volumeOf(pv *corev1.PersistentVolume) volume {
	v := volume{class: pv.Spec.StorageClassName, available: pv.Spec.ClaimRef == nil && pv.DeletionTimestamp == nil, bytes: pv.Spec.Capacity.Storage().Value()}
	if pv.Spec.CSI != nil {
		v.driver = pv.Spec.CSI.Driver
	} else if pv.Spec.AWSElasticBlockStore != nil {
		v.driver = ebsDriver
	}
	if a := pv.Spec.NodeAffinity; a != nil && a.Required != nil {
		v.where, v.hostname = append(v.where, a.Required), hostnameOf(a.Required)
	}
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone} {
		if zones := pv.Labels[key]; zones != "" { // older volumes say where they are in a label
			nowhere := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpDoesNotExist} // kube-scheduler lets such a Node pass
			v.where = append(v.where, anyOf(allOf(in(corev1.LabelTopologyZone, strings.Split(zones, "__")...)), allOf(nowhere)))
		}
	}
	return v
}

func storageClassOf(o *storagev1.StorageClass) storageClass {
	class := storageClass{
		volume:      volume{driver: o.Provisioner},
		waitsForPod: o.VolumeBindingMode != nil && *o.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer,
		isDefault:   o.Annotations["storageclass.kubernetes.io/is-default-class"] == "true",
	}
	if o.Provisioner == "kubernetes.io/aws-ebs" {
		class.driver = ebsDriver
	}
	if o.Provisioner == "kubernetes.io/no-provisioner" {
		class.driver, class.isStatic = "", true
	}
	var terms []corev1.NodeSelectorTerm
	for _, allowed := range o.AllowedTopologies {
		var all []corev1.NodeSelectorRequirement
		for _, r := range allowed.MatchLabelExpressions {
			all = append(all, in(r.Key, r.Values...))
		}
		terms = append(terms, allOf(all...))
	}
	if len(terms) > 0 {
		class.where = append(class.where, anyOf(terms...))
	}
	return class
}

func in(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func allOf(requirements ...corev1.NodeSelectorRequirement) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: requirements}
}

func anyOf(terms ...corev1.NodeSelectorTerm) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: terms}
}
