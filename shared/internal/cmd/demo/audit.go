package main

import (
	"bytes"
	"cmp"
	"os"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/command"
	"github.com/fleetwright/fleetwright/shared/internal/command/catalogcache"
	"github.com/fleetwright/fleetwright/shared/internal/test/samplecluster"
)

// audit runs the command itself, on a dump and with the sandbox's prices.
func (s *stage) audit() {
	s.say("7. Audit a sample cluster. On yours, run `fleetwright audit`: it only reads, and needs no deployment")
	cache, err := os.MkdirTemp("", "fleetwright-demo")
	if s.err = err; err != nil {
		return
	}
	defer os.RemoveAll(cache)
	for _, setting := range append(s.box.Environment(), catalogcache.DirVariable+"="+cache) {
		name, value, _ := strings.Cut(setting, "=")
		s.err = cmp.Or(s.err, os.Setenv(name, value))
	}
	var dump, report, progress bytes.Buffer
	if s.err = cmp.Or(s.err, samplecluster.Write(&dump, samplecluster.JSON, 500, 1)); s.err != nil {
		return
	}
	status := command.Run(s.ctx, []string{"audit", "-f", "-"}, &dump, &report, &progress)
	s.expect(status == 0, progress.String())
	for line := range strings.Lines(report.String()) {
		s.show("%s", strings.TrimSuffix(line, "\n"))
	}
}
