// Command bench measures Fleetwright against its targets, and can write the figures into docs/internals/performance.md.
//
// The simulated AWS runs in this process and the product's binaries run as its
// children, so that their CPU time and memory are theirs alone. It needs Linux, for /proc.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// bench is one run.
type bench struct {
	data    string
	catalog []byte
	// bin holds the product's binaries.
	bin string
	report
}

type part struct {
	name    string
	measure func(*bench, context.Context) error
}

var parts = []part{
	{"packing", (*bench).packing},
	{"fees", (*bench).fees},
	{"largest", (*bench).largest},
	{"latency", (*bench).latency},
	{"quota", (*bench).quota},
	{"standby", (*bench).standby},
	{"bulk", (*bench).bulk},
	{"scale", (*bench).scale},
	{"commands", (*bench).commands},
	{"size", (*bench).size},
	{"bill", (*bench).bill},
}

func main() {
	log.SetFlags(0)
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	data := flag.String("data", os.Getenv("FLEETWRIGHT_DATA"), "`folder` with catalog.json, instance-labels.json and packing/")
	only := flag.String("only", strings.Join(names, ","), "the `parts` to measure")
	docs := flag.String("write", "", "update performance.md and cost.svg in this `folder`")
	flag.Parse()
	chosen := strings.Split(*only, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			log.Fatalf("there is no part %q: choose from %s", name, strings.Join(names, ","))
		}
	}
	switch {
	case *data == "":
		log.Fatal("give -data the folder of comparison data, which docs/internals/performance.md describes")
	case *docs != "" && slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(chosen, name) }):
		log.Fatal("-write needs every part: leave -only out")
	}
	if err := run(*data, chosen, *docs); err != nil {
		log.Fatal(err)
	}
}

func run(data string, chosen []string, docs string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := &bench{data: data}
	if b.catalog, err = os.ReadFile(filepath.Join(data, "catalog.json")); err != nil {
		return err
	}
	if b.bin, err = os.MkdirTemp("", "fleetwright-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.bin)
	if err := build(ctx, b.bin, nil, module+"/functions/...", module+"/cmd/fleetwright"); err != nil {
		return err
	}
	for _, p := range parts {
		if began := time.Now(); slices.Contains(chosen, p.name) {
			if failure := p.measure(b, ctx); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", p.name, failure))
			}
			log.Printf("%s took %s", p.name, time.Since(began).Round(time.Second))
		}
	}
	b.print(os.Stdout)
	if err == nil && docs != "" {
		err = b.write(docs)
	}
	if err == nil && b.missed > 0 {
		err = fmt.Errorf("targets missed: %d", b.missed)
	}
	return err
}
