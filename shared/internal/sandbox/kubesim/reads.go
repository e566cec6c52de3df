package kubesim

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/google/btree"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
)

// The real server's periods.
const (
	continuationLife = 5 * time.Minute
	bookmarkEvery    = time.Minute
	lastBookmark     = 2 * time.Second // before a watch's timeout
	watchLife        = 30 * time.Minute
)

// continuation is the rest of a list, as it was at its first page.
type continuation struct {
	rows    *btree.BTreeG[row]
	version uint64
	began   time.Time
	next    string
}

func (c *Cluster) list(q *request, query url.Values) (runtime.Object, error) {
	maps.DeleteFunc(c.continuations, func(_ string, rest continuation) bool { return time.Since(rest.began) > continuationLife })
	from := continuation{rows: c.tables[q.kind].rows, version: c.version, began: time.Now()}
	if token := query.Get("continue"); token != "" {
		var ok bool
		if from, ok = c.continuations[token]; !ok {
			return nil, apierrors.NewResourceExpired("the provided continue parameter is too old to display a consistent list result")
		}
	}
	if node, one := q.fields.RequiresExactMatch("spec.nodeName"); one && !query.Has("continue") {
		from.rows = newTable().rows
		for key, pod := range c.index.pods[group{byNode, "", node}] {
			from.rows.ReplaceOrInsert(row{key, pod})
		}
	}
	limit, _ := strconv.Atoi(query.Get("limit"))
	page, err := scheme.New(q.kind.GroupVersion().WithKind(q.kind.Kind + "List"))
	if err != nil {
		return nil, err
	}
	version := strconv.FormatUint(from.version, 10)
	page.(metav1.ListInterface).SetResourceVersion(version)
	var items []runtime.Object
	from.rows.AscendGreaterOrEqual(row{key: from.next}, func(r row) bool {
		if limit > 0 && len(items) == limit {
			token := version + "/" + q.kind.Kind + "/" + r.key
			c.continuations[token] = continuation{from.rows.Clone(), from.version, from.began, r.key}
			page.(metav1.ListInterface).SetContinue(token)
			return false
		}
		if q.selects(r.object) {
			items = append(items, r.object)
		}
		return true
	})
	return page, meta.SetList(page, items)
}

// serveWatch reports an expired version as the real server does: in the stream, after a 200.
func (c *Cluster) serveWatch(w http.ResponseWriter, r *http.Request, q *request, format runtime.SerializerInfo) {
	query := r.URL.Query()
	version, _ := strconv.ParseUint(query.Get("resourceVersion"), 10, 64)
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	end := time.After(cmp.Or(time.Duration(seconds)*time.Second, watchLife))
	var bookmarks <-chan time.Time
	if wanted, _ := strconv.ParseBool(query.Get("allowWatchBookmarks")); wanted {
		bookmarks = time.Tick(bookmarkEvery)
		if left := time.Duration(seconds)*time.Second - lastBookmark; left > 0 && left < bookmarkEvery {
			bookmarks = time.After(left)
		}
	}
	w.Header().Set("Content-Type", format.MediaType+";stream=watch")
	stream := streaming.NewEncoder(format.StreamSerializer.NewFrameWriter(w), format.StreamSerializer.Serializer)
	send := func(event watch.Event) {
		var object bytes.Buffer
		_ = encode(format, event.Object, &object)
		_ = stream.Encode(&metav1.WatchEvent{Type: string(event.Type), Object: runtime.RawExtension{Raw: object.Bytes()}}) // the context tells when the caller has gone
	}
	for {
		events, written, err := c.eventsAfter(q, &version)
		if err != nil {
			send(watch.Event{Type: watch.Error, Object: statusOf(err)})
			return
		}
		for _, event := range events {
			send(event)
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-written:
		case <-bookmarks:
			mark := q.kind.newObject()
			mark.SetResourceVersion(strconv.FormatUint(version, 10))
			send(watch.Event{Type: watch.Bookmark, Object: mark})
		case <-end:
			return
		case <-r.Context().Done():
			return
		}
	}
}

// eventsAfter returns what a watch has yet to see, and moves its version on. At version 0 every object is new.
func (c *Cluster) eventsAfter(q *request, version *uint64) (events []watch.Event, written <-chan struct{}, _ error) {
	defer c.lock()()
	if c.stalled {
		return nil, c.written, nil
	}
	t := c.tables[q.kind]
	changes, err := t.since(*version)
	if *version == 0 {
		changes, err = nil, nil
		t.rows.Ascend(func(r row) bool {
			changes = append(changes, change{after: r.object})
			return true
		})
	}
	*version = max(*version, c.version)
	for _, ch := range changes {
		// An object that enters or leaves the selection is added or deleted, as far as this watch knows.
		switch was, is := q.selects(ch.before), q.selects(ch.after); {
		case was && is:
			events = append(events, watch.Event{Type: watch.Modified, Object: ch.after})
		case is:
			events = append(events, watch.Event{Type: watch.Added, Object: ch.after})
		case was:
			last := clone(ch.before)
			last.SetResourceVersion(strconv.FormatUint(ch.version, 10))
			events = append(events, watch.Event{Type: watch.Deleted, Object: last})
		}
	}
	return events, c.written, err
}
