// Package dump streams what `kubectl get` prints, in JSON or YAML. It holds one object at a time, and never decodes an environment variable.
package dump

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime"
)

// Command makes a dump. A cluster that lacks Karpenter's CRDs does not know the last word of its list.
const Command = "kubectl get nodes,pods,deploy,sts,ds,pdb,ns,pv,pvc,sc,csinodes,karpenter -A -o json > cluster.json"

// maxObjectBytes is well above the 1.5 MiB that etcd stores, since kubectl indents.
const maxObjectBytes = 16 << 20

// Sink takes the objects of a dump. An error ends the reading.
type Sink interface {
	// Add takes one of the kinds that scheduling reads.
	Add(runtime.Object) error
	// AddManifest takes one of Karpenter's kinds or of ours.
	AddManifest(Manifest) error
}

// Manifest is an object for package manifest to read.
type Manifest struct {
	// Text is as in the file, where it starts at Line. Line is zero in a file of JSON.
	Text []byte
	File string
	Line int
	JSON []byte
	// Listed is set for an item of a List.
	Listed bool
}

// reader reads one file.
type reader struct {
	file string
	sink Sink
	// limit is refilled after each object.
	limit *io.LimitedReader
}

// startsAsJSON tells JSON from YAML's flow style, whose keys have no quotes.
var startsAsJSON = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

// Read passes each object of a file to a sink, and skips the kinds that do not matter.
func Read(file string, in io.Reader, sink Sink) error {
	r := &reader{file: file, sink: sink, limit: &io.LimitedReader{R: decoded(in), N: maxObjectBytes}}
	text := bufio.NewReaderSize(r.limit, 64<<10)
	read := r.readYAML
	switch start, err := text.Peek(1024); { // any other error comes again with the next read
	case errors.Is(err, io.EOF) && len(bytes.TrimSpace(start)) == 0:
		return fmt.Errorf("%s is empty, as when kubectl fails\n  make the dump with: %s", file, Command)
	case startsAsJSON.Match(start):
		read = r.readJSON
	}
	switch err := read(text); {
	case r.limit.N <= 0:
		return fmt.Errorf("%s: an object is over the limit of %d MiB\n  make the dump with: %s", file, maxObjectBytes>>20, Command)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: the dump is cut off, so some of the cluster is missing\n  make it again with: %s", file, Command)
	case err != nil:
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

// decoded returns a file in UTF-8, also if Windows saved it.
func decoded(in io.Reader) io.Reader {
	return transform.NewReader(bufio.NewReaderSize(in, 1<<20), unicode.BOMOverride(transform.Nop))
}

// CountPods counts the pods of a dump, up to a limit, many times faster than Read. It parses nothing, and so sees only those that are laid out as kubectl does.
func CountPods(in io.Reader, limit int) (pods int) {
	lines := bufio.NewScanner(decoded(in))
	lines.Buffer(make([]byte, 64<<10), maxObjectBytes)
	for pods < limit && lines.Scan() { // Read reports any error
		switch string(lines.Bytes()) {
		case `            "kind": "Pod",`, "  kind: Pod":
			pods++
		}
	}
	return pods
}
