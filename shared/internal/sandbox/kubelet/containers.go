package kubelet

import (
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// This file guesses from a pod's spec what its containers would do, since none is run.

// longRunning returns a pod's containers and its sidecars.
func longRunning(p *corev1.Pod) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(p.Spec.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	return append(sidecars, p.Spec.Containers...)
}

// wordsOf returns the words of a command, or those of its script if it is `sh -c SCRIPT`. The first loses its directory.
func wordsOf(command []string) []string {
	if len(command) == 3 && strings.HasSuffix(command[0], "sh") && command[1] == "-c" {
		command = strings.Fields(command[2])
	}
	if len(command) == 0 {
		return nil
	}
	return append([]string{path.Base(command[0])}, command[1:]...)
}

// sleepOf returns how long the command `sleep SECONDS` takes.
func sleepOf(command []string) (_ time.Duration, sleeps bool) {
	words := wordsOf(command)
	if len(words) != 2 || words[0] != "sleep" {
		return 0, false
	}
	d, err := time.ParseDuration(strings.TrimSuffix(words[1], "s") + "s")
	return d, err == nil
}

// runTime knows one command, sleep, in a pod that is not restarted. Any other pod runs until it is deleted.
func runTime(p *corev1.Pod) (_ time.Duration, ends bool) {
	if p.Spec.RestartPolicy == corev1.RestartPolicyAlways || len(p.Spec.Containers) != 1 {
		return 0, false
	}
	return sleepOf(slices.Concat(p.Spec.Containers[0].Command, p.Spec.Containers[0].Args))
}

// readinessDelay returns how long after its containers start a pod passes its startup and readiness probes, if it ever does.
func readinessDelay(p *corev1.Pod) (delay time.Duration, passes bool) {
	for _, c := range longRunning(p) {
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
			if probe == nil {
				continue
			}
			if probeFails(probe, c.Image) {
				return 0, false
			}
			delay = max(delay, time.Duration(probe.InitialDelaySeconds)*time.Second)
		}
	}
	return delay, true
}

// probeFails knows the commands `false` and `exit N`, and that the pause image listens on no port.
// A pause container whose probe has a delay stands in for an application that is slow to start, so that probe passes.
func probeFails(probe *corev1.Probe, image string) bool {
	if probe.Exec == nil {
		name, _, _ := strings.Cut(path.Base(image), ":")
		return name == "pause" && probe.InitialDelaySeconds == 0
	}
	words := wordsOf(probe.Exec.Command)
	return slices.Equal(words, []string{"false"}) || len(words) == 2 && words[0] == "exit" && words[1] != "0"
}

// preStopTime returns the longest sleep among a pod's preStop hooks, which run side by side.
func preStopTime(p *corev1.Pod) (longest time.Duration) {
	for _, c := range longRunning(p) {
		if c.Lifecycle == nil || c.Lifecycle.PreStop == nil {
			continue
		}
		if hook := c.Lifecycle.PreStop; hook.Sleep != nil {
			longest = max(longest, time.Duration(hook.Sleep.Seconds)*time.Second)
		} else if hook.Exec != nil {
			d, _ := sleepOf(hook.Exec.Command)
			longest = max(longest, d)
		}
	}
	return longest
}
