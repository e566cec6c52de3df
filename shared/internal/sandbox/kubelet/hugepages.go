package kubelet

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	scriptComment = regexp.MustCompile(`(?m)(^|\s)#.*`)
	pagesBySysctl = regexp.MustCompile(`vm[./]nr_hugepages['"]? *= *['"]?(\d+)`)
	pagesByFile   = regexp.MustCompile(`echo ['"]?(\d+)['"]? *[>|].*?(?:hugepages-(\d+)kB|vm)/nr_hugepages`)
)

// hugePagesOf returns the huge pages that a Linux kernel has once boot data has run, as kubelet lists them. It understands
// the sysctl, a number written to /proc or /sys, and Bottlerocket's static pools. No simulated machine reboots, so it takes no kernel parameters.
func hugePagesOf(bootData string) corev1.ResourceList {
	pages := corev1.ResourceList{}
	set := func(size, count string) {
		page, err := resource.ParseQuantity(size)
		if n, _ := strconv.ParseInt(count, 10, 32); err == nil {
			pages[corev1.ResourceName(corev1.ResourceHugePagesPrefix+page.String())] = *resource.NewQuantity(n*page.Value(), resource.BinarySI)
		}
	}
	set("2Mi", "0")
	set("1Gi", "0")
	for line := range strings.Lines(scriptComment.ReplaceAllString(strings.Join(mimeParts(bootData), "\n"), "")) {
		switch sysctl, file := pagesBySysctl.FindStringSubmatch(line), pagesByFile.FindStringSubmatch(line); {
		case sysctl != nil:
			set("2Mi", sysctl[1])
		case file != nil && file[2] == "":
			set("2Mi", file[1])
		case file != nil:
			set(file[2]+"Ki", file[1])
		}
	}
	var root struct {
		Settings struct {
			Kernel struct {
				HugePages struct{ Static map[string]any }
			}
		}
	}
	_ = toml.Unmarshal([]byte(bootData), &root) // only Bottlerocket's is TOML
	for size, setting := range root.Settings.Kernel.HugePages.Static {
		pool, _ := setting.(map[string]any)
		if count, ok := pool["count"].(string); ok {
			set(size, count)
		}
	}
	return pages
}

// setHugePagesAside adds huge pages to a Node's resources. They stay part of its memory's capacity, and are not allocatable as memory.
func setHugePagesAside(status *corev1.NodeStatus, pages corev1.ResourceList) {
	memory := status.Allocatable[corev1.ResourceMemory]
	for name, amount := range pages {
		status.Capacity[name], status.Allocatable[name] = amount, amount
		memory.Sub(amount)
	}
	if memory.Sign() < 0 {
		memory.Set(0)
	}
	status.Allocatable[corev1.ResourceMemory] = memory
}
