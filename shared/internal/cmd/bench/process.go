package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

const module = "github.com/fleetwright/fleetwright"

// maxMemory is the target for every process that is measured.
const maxMemory megabytes = 128

// footprint is what a process has used, from its start to its end.
type footprint struct {
	cpu  time.Duration
	peak megabytes
}

func (f footprint) String() string { return fmt.Sprintf("%s of CPU, %s", duration(f.cpu), f.peak) }

// small is false for a peak that could not be read.
func (f footprint) small() bool { return f.peak > 0 && f.peak < maxMemory }

func build(ctx context.Context, dir string, env []string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"build", "-o", dir + string(filepath.Separator)}, args...)...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the product: %w\n%s", err, out)
	}
	return nil
}

// size builds the functions as the CDK construct does.
func (b *bench) size(ctx context.Context) error {
	dir := filepath.Join(b.bin, "arm64")
	env := []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=arm64"}
	if err := build(ctx, dir, env, "-trimpath", "-tags", "lambda.norpc", "-ldflags=-s -w", module+"/functions/..."); err != nil {
		return err
	}
	var largest int64
	for _, f := range deployment.Functions() {
		info, err := os.Stat(filepath.Join(dir, f.Name))
		if err != nil {
			return err
		}
		largest = max(largest, info.Size())
	}
	b.target("Each Lambda binary, stripped", "Under 25 MB (Karpenter's controller: 49)", largest < 25e6, "%.1f MB at most", float64(largest)/1e6)
	return nil
}

// peakOf reads the peak resident memory of a live process, and is zero for one that has
// ended. The figure that wait4 gives is of no use: it starts from the parent's.
func peakOf(p *os.Process) megabytes {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes megabytes
	_, _ = fmt.Sscan(line, &kibibytes)
	return kibibytes * 1024 / 1e6
}

func cpuOf(ended *exec.Cmd) time.Duration {
	return ended.ProcessState.UserTime() + ended.ProcessState.SystemTime()
}

// printed is the part of `fleetwright plan -o json` that is checked.
type printed struct {
	HourlyPrice float64
	Launches    []group
	Waiting     []struct{ Message string }
	Drifted     []struct{ Name string }
}

type group struct {
	InstanceType, CapacityType string
	Count                      int
	Workloads                  map[string]int
}

// sampler reads a command's peak as its output arrives. An output that is
// larger than the pipe keeps the command alive until then, with its work done.
type sampler struct {
	cmd  *exec.Cmd
	out  bytes.Buffer
	peak megabytes
}

func (s *sampler) Write(p []byte) (int, error) {
	s.peak = max(s.peak, peakOf(s.cmd.Process))
	return s.out.Write(p)
}

// plan runs `fleetwright plan` several times.
func (r *rig) plan(ctx context.Context, manifests string, runs int) (p printed, used footprint, err error) {
	out, used, err := r.run(ctx, manifests, runs, "plan", "-f", "-", "-o", "json")
	if err != nil {
		return p, used, err
	}
	return p, used, json.Unmarshal(out, &p)
}

// run runs `fleetwright` several times, and returns the last output, the median CPU time and the highest peak.
func (r *rig) run(ctx context.Context, stdin string, runs int, args ...string) (last []byte, used footprint, _ error) {
	var times []time.Duration
	for range runs {
		cmd := r.command(ctx, "fleetwright", args...)
		s := &sampler{cmd: cmd}
		cmd.Stdin, cmd.Stdout = strings.NewReader(stdin), s
		if err := cmd.Run(); err != nil {
			return nil, used, fmt.Errorf("fleetwright %s: %w", args[0], err)
		}
		times, used.peak, last = append(times, cpuOf(cmd)), max(used.peak, s.peak), s.out.Bytes()
	}
	used.cpu = median(times)
	return last, used, nil
}
