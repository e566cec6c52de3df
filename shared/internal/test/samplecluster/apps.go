package samplecluster

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const templateHash = "7c9d5f6b84"

// app is a Deployment or a DaemonSet. Its requests are in millicores and MiB.
type app struct {
	name, namespace       string
	replicas, cpu, memory int
	// apart keeps its pods on different Nodes, and spread even across zones. protected and strict keep them from being evicted, by an annotation and by a budget.
	daemon, apart, spread, protected, strict bool
}

var agents = []*app{
	{name: "aws-node", namespace: "kube-system", cpu: 50, memory: 64, daemon: true},
	{name: "kube-proxy", namespace: "kube-system", cpu: 100, memory: 64, daemon: true},
	{name: "log-agent", namespace: "monitoring", cpu: 100, memory: 200, daemon: true},
}

var (
	namespaces = []string{"checkout", "search", "catalog", "payments", "checkout", "analytics", "search", "identity", "checkout"}
	roles      = []string{"api", "web", "worker", "cache", "indexer", "gateway", "reports"}
)

func newApp(random *rand.Rand, index int) *app {
	a := &app{
		name: fmt.Sprint(roles[index%len(roles)], "-", index), namespace: namespaces[index%len(namespaces)], replicas: 2 + random.IntN(22),
		cpu: 50 * (1 + random.IntN(12)), memory: 128 * (1 + random.IntN(14)), spread: index%3 == 1,
		apart: index%10 == 2, protected: index%60 == 6, strict: index%60 == 3,
	}
	if a.apart || a.protected || a.strict {
		a.replicas = 2 + index%2
	}
	return a
}

func (a *app) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": a.name}}
}

func imageID(n int) string { return fmt.Sprintf("registry.example/image@sha256:%064x", n) }

func (a *app) spec() corev1.PodSpec {
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt(8080), Scheme: "HTTP"}}, PeriodSeconds: 10, FailureThreshold: 3}
	c := corev1.Container{
		Name: "app", Image: "registry.example/" + a.name + ":1.42.0", ImagePullPolicy: corev1.PullIfNotPresent, TerminationMessagePath: "/dev/termination-log",
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: "TCP"}}, LivenessProbe: probe, ReadinessProbe: probe,
		Resources:    corev1.ResourceRequirements{Requests: amounts(a.cpu, a.memory), Limits: amounts(2*a.cpu, a.memory)},
		VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc/app"}, {Name: "token", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true}},
	}
	for i := range 16 {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SERVICE_SETTING_", i), Value: "postgres://app:" + Secret + "@db.example:5432/" + a.name})
	}
	spec := corev1.PodSpec{
		Containers: []corev1.Container{c}, ServiceAccountName: a.name, SchedulerName: "default-scheduler", DNSPolicy: corev1.DNSClusterFirst, RestartPolicy: corev1.RestartPolicyAlways,
		Volumes: []corev1.Volume{
			{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: a.name}}}},
			{Name: "token", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
				{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
				{ConfigMap: &corev1.ConfigMapProjection{Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}}}},
				{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}}}},
			}}}},
		},
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
	}
	if a.spread {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: a.selector()}}
	}
	if a.apart {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: a.selector()}},
		}}
	}
	return spec
}

func (a *app) pod(suffix, node string) *corev1.Pod {
	p := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, Spec: a.spec(), ObjectMeta: metav1.ObjectMeta{
		Name: a.name + "-" + suffix, Namespace: a.namespace, CreationTimestamp: created, ResourceVersion: "123456789", UID: "6f1c0a52-93b7-4c1e-8a45-0d2f7b9e3c61",
		Labels:          map[string]string{"app.kubernetes.io/name": a.name, "app.kubernetes.io/version": "1.42.0", "app.kubernetes.io/managed-by": "Helm", "team": a.namespace},
		Annotations:     map[string]string{"checksum/config": fmt.Sprintf("%064x", a.cpu), "prometheus.io/scrape": "true", "prometheus.io/port": "8080"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: a.name, Controller: new(true)}},
	}}
	if !a.daemon {
		p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = templateHash
		p.OwnerReferences[0].Kind, p.OwnerReferences[0].Name = "ReplicaSet", a.name+"-"+templateHash
		p.Name = p.OwnerReferences[0].Name + "-" + suffix
	}
	if a.protected {
		p.Annotations["karpenter.sh/do-not-disrupt"] = "true"
	}
	c := &p.Spec.Containers[0]
	p.Spec.NodeName = node
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, HostIP: "10.0.0.10", PodIP: "10.0.0.11", StartTime: &created, QOSClass: corev1.PodQOSBurstable, ContainerStatuses: []corev1.ContainerStatus{{
		Name: c.Name, Image: c.Image, ImageID: imageID(a.cpu), ContainerID: fmt.Sprintf("containerd://%064x", a.memory), Ready: true, Started: new(true),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: created}}, Resources: &c.Resources, AllocatedResources: c.Resources.Requests,
	}}}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: created})
	}
	return p
}

func (a *app) budget() *policyv1.PodDisruptionBudget {
	allowed := int32(1)
	if a.strict {
		allowed = 0
	}
	return &policyv1.PodDisruptionBudget{
		TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, ObjectMeta: metav1.ObjectMeta{Name: a.name, Namespace: a.namespace},
		Spec:   policyv1.PodDisruptionBudgetSpec{Selector: a.selector(), MaxUnavailable: new(intstr.FromInt32(allowed))},
		Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed, ExpectedPods: int32(a.replicas), CurrentHealthy: int32(a.replicas), DesiredHealthy: int32(a.replicas) - allowed},
	}
}

func (a *app) daemonSet() *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: metav1.ObjectMeta{Name: a.name, Namespace: a.namespace},
		Spec: appsv1.DaemonSetSpec{Selector: a.selector(), Template: a.template()},
	}
}

func (a *app) deployment() *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: a.name, Namespace: a.namespace},
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(a.replicas)), Selector: a.selector(), Template: a.template()},
	}
}

func (a *app) template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: a.selector().MatchLabels}, Spec: a.spec()}
}
