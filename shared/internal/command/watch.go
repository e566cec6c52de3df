package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store/feed"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// relistAfter is how soon a watch shows a change that comes with no event, such as a machine's address.
const relistAfter = 10 * time.Second

// watch prints objects, and then each one that changes. It reads them again after any event, so a quiet deployment costs little.
func (a *app) watch(ctx context.Context, r *remote, refs []api.Ref, q query, output format) error {
	w := watcher{app: a, kind: refs[0].Kind, output: output}
	events := feed.New(r.store, time.Now().Add(-time.Minute)) // this machine's clock may be ahead
	var listed time.Time
	err := feed.Poll(ctx, func() (bool, error) {
		news, err := eventFilter{}.read(ctx, events)
		if err != nil || len(news) == 0 && time.Since(listed) < relistAfter {
			return false, err
		}
		listed = time.Now()
		var objects []object
		for _, ref := range refs {
			found, err := r.find(ctx, ref, q)
			if err != nil && !errors.Is(err, client.ErrNotFound) {
				return false, err
			}
			objects = append(objects, found...)
		}
		return false, w.show(objects)
	})
	if errors.Is(ctx.Err(), context.Canceled) { // which is how watching ends
		return nil
	}
	return err
}

// watcher prints the differences between one listing and the next.
type watcher struct {
	*app
	kind   api.Kind
	output format
	shown  map[string]object
	// widths only grow, so that later rows line up with earlier ones.
	widths []int
}

// deletedObject is what JSON and YAML show of an object that has gone.
type deletedObject struct {
	api.TypeMeta
	Metadata api.ObjectMeta `json:"metadata"`
	Deleted  bool           `json:"deleted"`
}

func (w *watcher) show(objects []object) error {
	var changed []object
	if w.shown == nil && !w.output.structured() {
		changed = append(changed, object{row: strings.Fields(headingOf(w.kind, w.output))})
	}
	current := map[string]object{}
	for _, o := range objects {
		current[o.meta.Name] = o
		if !state.SameJSON(w.shown[o.meta.Name].value, o.value) {
			changed = append(changed, o)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.shown)) {
		if _, exists := current[name]; !exists {
			gone := deletedObject{api.TypeOf(w.kind), w.shown[name].meta, true}
			changed = append(changed, object{value: gone, row: []string{name, "Gone"}})
		}
	}
	w.shown = current
	for _, o := range changed {
		w.widen(o.cells(w.output))
	}
	for _, o := range changed {
		if err := w.stream(w.output, o.value, w.align(o.cells(w.output))); err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) widen(cells []string) {
	for i, cell := range cells {
		if i == len(w.widths) {
			w.widths = append(w.widths, 0)
		}
		w.widths[i] = max(w.widths[i], utf8.RuneCountInString(oneLine(cell)))
	}
}

func (w *watcher) align(cells []string) string {
	var line strings.Builder
	for i, cell := range cells {
		fmt.Fprintf(&line, "%-*s   ", w.widths[i], cmp.Or(oneLine(cell), "-"))
	}
	return strings.TrimRight(line.String(), " ")
}
