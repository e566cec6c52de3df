package userdata

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// HugePages returns the huge pages that a class's user data sets aside, by the names that kubelet gives them.
func HugePages(spec *api.NodeClassSpec) (pages resources.Extended) {
	for pool, count := range readOwn(spec).hugePages {
		if pool.size > 0 && count > 0 {
			name := resources.HugePagesPrefix + string(resources.Memory.Format(pool.size))
			pages = pages.Plus(resources.Extended{name: pool.size * min(count, maxPoolBytes/pool.size)})
		}
	}
	return pages
}

const (
	// defaultPageSize is the kernel's, on both architectures.
	defaultPageSize = 2 << 20
	// maxPoolBytes is more than any machine has, and small enough to add up without overflow.
	maxPoolBytes = 1 << 50
)

// pagePool is the huge pages of one size, on one NUMA node or on the whole machine.
type pagePool struct {
	size int64
	node string
}

// pageCounts holds the last count that each pool was set to.
type pageCounts map[pagePool]int64

var (
	pageSize = regexp.MustCompile(`(?i)^(\d{1,9})([kmg])i?b?$`)
	// pageSetting matches a sysctl, or a number that is written to a file of /proc or /sys.
	pageSetting = regexp.MustCompile(`\bvm[./]nr_hugepages["']?[ \t]*[=:][ \t]*["']?(\d{1,9})\b` +
		`|\b(?:echo|printf) +["']?(\d{1,9})["']? *(?:>+|\| *(?:sudo +)?tee(?: +-a)?) *["']?(/\S*)/nr_hugepages\b`)
	pagePath        = regexp.MustCompile(`(?:/(node\d+)/hugepages)?/hugepages-(\d+kB)$`)
	kernelParameter = regexp.MustCompile(`\b(default_hugepagesz|hugepagesz|hugepages)=([\w:,]+)`)
	reboot          = regexp.MustCompile(`\breboot\b|\bshutdown +-r\b`)
	computedPages   = regexp.MustCompile(`hugepages["']?[ \t]*=[ \t]*["']?\$|\b(?:echo|printf) +["']?\$.*/nr_hugepages\b|\$\S*/nr_hugepages\b`)
)

// addScript reads a script or cloud-config that has no comments.
func (c pageCounts) addScript(text string) {
	defaultSize := int64(defaultPageSize)
	if reboot.MatchString(text) { // the kernel's parameters take effect only then
		defaultSize = c.addKernelParameters(text)
	}
	for _, m := range pageSetting.FindAllStringSubmatch(text, -1) {
		pool := pagePool{size: defaultSize}
		if path := pagePath.FindStringSubmatch(m[3]); path != nil {
			pool = pagePool{size: sizeOfPage(path[2]), node: path[1]}
		}
		c[pool] = countOfPages(cmp.Or(m[1], m[2]))
	}
}

// addKernelParameters reads a kernel's command line, on which a count is for the size before it. It returns the default size.
func (c pageCounts) addKernelParameters(text string) (defaultSize int64) {
	var size, ofDefault int64
	defaultSize = defaultPageSize
	for _, m := range kernelParameter.FindAllStringSubmatch(text, -1) {
		switch {
		case m[1] == "default_hugepagesz":
			defaultSize, size = sizeOfPage(m[2]), 0
		case m[1] == "hugepagesz":
			size = sizeOfPage(m[2])
		case size == 0:
			ofDefault = countOfPages(m[2])
		default:
			c[pagePool{size: size}] = countOfPages(m[2])
		}
	}
	if ofDefault > 0 {
		c[pagePool{size: defaultSize}] = ofDefault
	}
	return defaultSize
}

// addTOML reads Bottlerocket's three ways to set huge pages aside, in the order in which they take effect.
func (c pageCounts) addTOML(text string) {
	var document struct {
		Settings struct {
			Boot struct {
				Reboot     bool                `toml:"reboot-to-reconcile"`
				Parameters map[string][]string `toml:"kernel-parameters"`
				Alias      map[string][]string `toml:"kernel"`
			}
			Kernel struct {
				Sysctl    map[string]any
				HugePages struct{ Static map[string]any } // a table for each size, beside plain settings
			}
		}
	}
	_ = toml.Unmarshal([]byte(text), &document)
	boot, kernel, defaultSize := document.Settings.Boot, document.Settings.Kernel, int64(defaultPageSize)
	if boot.Reboot {
		parameters := map[string][]string{}
		maps.Copy(parameters, boot.Alias)
		maps.Copy(parameters, boot.Parameters)
		defaultSize = c.addKernelParameters(commandLine(parameters))
	}
	for _, key := range []string{"vm.nr_hugepages", "vm/nr_hugepages"} {
		if count, set := kernel.Sysctl[key]; set {
			c[pagePool{size: defaultSize}] = countOfPages(fmt.Sprint(count))
		}
	}
	for size, setting := range kernel.HugePages.Static {
		if table, ok := setting.(map[string]any); ok {
			c[pagePool{size: sizeOfPage(size)}] = countOfPages(fmt.Sprint(table["count"]))
		}
	}
}

// commandLine pairs each count among Bottlerocket's kernel parameters with the size at the same index.
func commandLine(parameters map[string][]string) string {
	var words []string
	for _, size := range parameters["default_hugepagesz"] {
		words = append(words, "default_hugepagesz="+size)
	}
	for i, count := range parameters["hugepages"] {
		if sizes := parameters["hugepagesz"]; i < len(sizes) {
			words = append(words, "hugepagesz="+sizes[i])
		}
		words = append(words, "hugepages="+count)
	}
	return strings.Join(words, " ")
}

// sizeOfPage reads 2M, 2Mi or 2048kB. It returns zero for anything else.
func sizeOfPage(text string) int64 {
	m := pageSize.FindStringSubmatch(text)
	if m == nil {
		return 0
	}
	bytes, _ := resources.Memory.Parse(api.Quantity(m[1] + strings.ToUpper(m[2]) + "i"))
	return bytes
}

// countOfPages reads a number, or one for each NUMA node, as in 0:512,1:512.
func countOfPages(text string) (total int64) {
	for item := range strings.SplitSeq(text, ",") {
		n, _ := strconv.ParseInt(strings.TrimSpace(item[strings.Index(item, ":")+1:]), 10, 32)
		total += n
	}
	return total
}
