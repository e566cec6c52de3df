package largecluster

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// replicas is the number of each app's pods.
const replicas = 10

// What makes objects large is the same in all: about 10 kB of a pod's protobuf, and 8 kB of a Node's.
var (
	created       = metav1.NewTime(time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC))
	managedFields = []metav1.ManagedFieldsEntry{{Manager: "controller", FieldsV1: &metav1.FieldsV1{Raw: bytes.Repeat([]byte(" "), 5000)}}}
	environment   = times(40, func(i int) corev1.EnvVar {
		return corev1.EnvVar{Name: fmt.Sprint("APPLICATION_OPTION_", i), Value: strings.Repeat("v", 30)}
	})
	images = times(20, func(i int) corev1.ContainerImage {
		return corev1.ContainerImage{Names: []string{fmt.Sprintf("registry.example/image@sha256:%064d", i)}}
	})
)

func times[T any](n int, each func(int) T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = each(i)
	}
	return all
}

func meta(name string, version, labels int) metav1.ObjectMeta {
	m := metav1.ObjectMeta{
		Name: name, UID: types.UID(fmt.Sprintf("%036s", name)), ResourceVersion: strconv.Itoa(version), CreationTimestamp: created,
		Labels: map[string]string{}, ManagedFields: managedFields,
	}
	for i := range labels {
		m.Labels["example.com/label-"+strconv.Itoa(i)] = "a-usual-value"
	}
	return m
}

func nodeName(i int) string { return fmt.Sprintf("ip-10-0-%d-%d.ec2.internal", i/256, i%256) }

func node(i int) corev1.Node {
	n := corev1.Node{ObjectMeta: meta(nodeName(i), listed, 30)}
	n.Labels[corev1.LabelHostname], n.Labels[corev1.LabelTopologyZone] = n.Name, "us-east-1"+string(rune('a'+i%3))
	n.Spec.ProviderID = fmt.Sprintf("aws:///%s/i-%017x", n.Labels[corev1.LabelTopologyZone], i)
	room := corev1.ResourceList{"cpu": resource.MustParse("32"), "memory": resource.MustParse("128Gi"), "pods": resource.MustParse("110")}
	n.Status = corev1.NodeStatus{Capacity: room, Allocatable: room, Images: images, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
	return n
}

// pod spreads a third of the apps over zones, and keeps another third on separate Nodes.
func pod(i, onNode, version int) corev1.Pod {
	number := i / replicas
	app := "app-" + strconv.Itoa(number)
	p := corev1.Pod{TypeMeta: kind("Pod"), ObjectMeta: meta(app+"-6d4cf56db6-"+strconv.Itoa(i), version, 8)}
	p.Namespace, p.GenerateName, p.Labels["app"] = "default", app+"-6d4cf56db6-", app
	p.Annotations = map[string]string{"checksum/config": fmt.Sprintf("%064d", number), "prometheus.io/scrape": "true", corev1.PodDeletionCost: strconv.Itoa(-onNode)}
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-6d4cf56db6", UID: types.UID(fmt.Sprintf("%036d", number)), Controller: new(true)}}
	requests := corev1.ResourceList{"cpu": *resource.NewMilliQuantity(int64(100+number%9*100), resource.DecimalSI), "memory": *resource.NewQuantity(int64(1+number%7)<<28, resource.BinarySI)}
	p.Spec = corev1.PodSpec{NodeName: nodeName(onNode), Containers: []corev1.Container{
		{Name: "app", Image: "registry.example/" + app, Env: environment, Resources: corev1.ResourceRequirements{Requests: requests}},
		{Name: "proxy", Image: "registry.example/proxy", Env: environment},
	}}
	switch own := (&metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}); number % 3 {
	case 1:
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: own}}
	case 2:
		apart := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: own}}
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: apart}}
	}
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &created}
	for _, condition := range []corev1.PodConditionType{corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: created})
	}
	return p
}
