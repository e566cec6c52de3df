package podbench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/command/catalogcache"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/test/samplecluster"
)

// BenchmarkAudit measures the whole command on a dump of real-sized pods, with blockers, options, the page and the reading of prices.
func BenchmarkAudit(b *testing.B) {
	dir := b.TempDir()
	binary, dump := filepath.Join(dir, "fleetwright"), filepath.Join(dir, "cluster")
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", binary, "github.com/fleetwright/fleetwright/cmd/fleetwright").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	options := sandbox.Options{Listen: "127.0.0.1:0", NoWorkers: true}
	if data := os.Getenv("FLEETWRIGHT_DATA"); data != "" {
		var err error
		options.Catalog, err = os.ReadFile(filepath.Join(data, "catalog.json"))
		must(b, err)
	}
	box, err := sandbox.Start(b.Context(), options)
	must(b, err)
	defer box.Close()

	for _, tc := range []struct {
		name   string
		format samplecluster.Format
		pods   int
	}{
		{"json", samplecluster.JSON, 300}, {"json", samplecluster.JSON, 3_000}, {"json", samplecluster.JSON, 30_000},
		{"yaml", samplecluster.YAML, 3_000}, {"yaml", samplecluster.YAML, 30_000},
	} {
		b.Run(fmt.Sprint(tc.name, "-", tc.pods), func(b *testing.B) {
			file, err := os.Create(dump)
			must(b, err)
			must(b, samplecluster.Write(file, tc.format, tc.pods, 2))
			must(b, file.Close())
			var process *os.ProcessState
			for b.Loop() {
				cmd := exec.CommandContext(b.Context(), binary, "audit", "--refresh", "-f", dump, "--html", filepath.Join(dir, "audit.html"))
				cmd.Env = append(box.Environment(), catalogcache.DirVariable+"="+dir)
				if out, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%v: %s", err, out)
				}
				process = cmd.ProcessState
			}
			peak := float64(process.SysUsage().(*syscall.Rusage).Maxrss) / 1e6
			if runtime.GOOS == "linux" { // which counts in KiB
				peak *= 1024
			}
			b.ReportMetric((process.UserTime() + process.SystemTime()).Seconds(), "cpu-s")
			b.ReportMetric(peak, "peak-MB")
		})
	}
}
