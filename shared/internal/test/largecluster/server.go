// Package largecluster serves the lists and watches of a very large cluster, for benchmarks. It makes up each object as it sends
// it, so it takes no memory beside what is measured.
package largecluster

import (
	"bytes"
	"net/http"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// Server has running pods and their Nodes, and nothing else.
type Server struct {
	// OnSend, if set, is called before each page of Nodes or pods, and each event.
	OnSend func()

	nodes, pods int
	// changes counts those of pods. Each takes the next pod in turn.
	changes atomic.Int64
	empty   http.Handler
}

// listed is the version of every object that has not changed.
const listed = 1

// New returns a server.
func New(nodes, pods int) *Server {
	return &Server{OnSend: func() {}, nodes: nodes, pods: pods, empty: kubesim.New()}
}

// Client returns one that reaches the server with no socket.
func (s *Server) Client() *kube.Client {
	client, err := kube.New(&rest.Config{Host: "https://largecluster.invalid", Transport: kubesim.Transport(s)})
	utilruntime.Must(err)
	return client
}

// ChangePods adds events for a watch to deliver.
func (s *Server) ChangePods(n int) { s.changes.Add(int64(n)) }

var encoder = protobuf.NewSerializer(nil, nil)

// ServeHTTP implements http.Handler. It reports no error in writing, since the caller has then gone.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource, query := kube.Resource(r.URL.Path), r.URL.Query()
	first, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	page := func(total int) (meta metav1.ListMeta, end int) {
		s.OnSend()
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		meta.ResourceVersion = strconv.Itoa(listed + int(s.changes.Load()))
		if query.Has("fieldSelector") {
			return meta, 0
		}
		if first+limit < total {
			meta.Continue = strconv.Itoa(first + limit)
		}
		return meta, min(first+limit, total)
	}
	switch {
	case resource != kube.Pods && resource != kube.Nodes:
		s.empty.ServeHTTP(w, r)
	case query.Has("watch"):
		s.watch(w, r)
	case resource == kube.Nodes:
		meta, end := page(s.nodes)
		list := &corev1.NodeList{TypeMeta: kind("NodeList"), ListMeta: meta}
		for i := first; i < end; i++ {
			list.Items = append(list.Items, node(i))
		}
		_ = encoder.Encode(list, w)
	default:
		meta, end := page(s.pods)
		list := &corev1.PodList{TypeMeta: kind("PodList"), ListMeta: meta}
		for i := first; i < end; i++ {
			list.Items = append(list.Items, pod(i, i%s.nodes, listed))
		}
		_ = encoder.Encode(list, w)
	}
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
	_ = http.NewResponseController(w).Flush()
	stream := streaming.NewEncoder(protobuf.LengthDelimitedFramer.NewFrameWriter(w), protobuf.NewRawSerializer(nil, nil))
	version, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	changesPods := kube.Resource(r.URL.Path) == kube.Pods && !r.URL.Query().Has("fieldSelector")
	for ; changesPods && version < listed+int(s.changes.Load()) && r.Context().Err() == nil; version++ {
		s.OnSend()
		var object bytes.Buffer
		_ = encoder.Encode(new(pod(version%s.pods, version%s.pods%s.nodes, version+1)), &object)
		_ = stream.Encode(&metav1.WatchEvent{Type: string(watch.Modified), Object: runtime.RawExtension{Raw: object.Bytes()}})
	}
	<-r.Context().Done()
}

func kind(name string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: name} }
