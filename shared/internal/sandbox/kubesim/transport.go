package kubesim

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
)

// Transport returns a way to reach a handler with no socket.
func Transport(handler http.Handler) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		return call(handler, r), nil
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// call returns once the handler has finished, or for a watch, once it has begun to answer.
func call(handler http.Handler, r *http.Request) *http.Response {
	ctx, hangUp := context.WithCancel(r.Context())
	r = r.Clone(ctx)
	r.Body = cmp.Or[io.ReadCloser](r.Body, http.NoBody)
	if !r.URL.Query().Has("watch") {
		defer hangUp()
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		return w.Result()
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	w := &streamWriter{header: http.Header{}, body: writer, status: make(chan int, 1)}
	go func() {
		defer hangUp()
		handler.ServeHTTP(w, r)
		w.Flush()
		writer.Close()
	}()
	return &http.Response{StatusCode: <-w.status, Header: w.header, Body: stream{reader, hangUp}, ContentLength: -1, Request: r}
}

type stream struct {
	io.Reader
	hangUp func()
}

func (s stream) Close() error {
	s.hangUp()
	return nil
}

type streamWriter struct {
	header http.Header
	body   io.Writer
	begin  sync.Once
	status chan int
}

func (w *streamWriter) Header() http.Header { return w.header }

func (w *streamWriter) WriteHeader(status int) { w.begin.Do(func() { w.status <- status }) }

func (w *streamWriter) Flush() { w.WriteHeader(http.StatusOK) }

func (w *streamWriter) Write(p []byte) (int, error) {
	w.Flush()
	return w.body.Write(p)
}
