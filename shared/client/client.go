// Package client sends manifests to a Fleetwright deployment, waits for their outcome, and reads objects back.
//
// Sending needs only the right to send to the queues concerned. Waiting and reading need the right to read the table.
package client

import (
	"cmp"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/httpclient"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// Errors to match with errors.Is. Any other is AWS's or the context's, wrapped.
var (
	// ErrInvalid means that a manifest is wrong in itself. Nothing was sent.
	ErrInvalid = errors.New("invalid manifest")
	// ErrRejected means that the deployment refused a manifest or would have, as when a request's name is taken.
	ErrRejected = errors.New("rejected")
	// ErrFailed means that a request was accepted and will never be fulfilled.
	ErrFailed = errors.New("failed")
	// ErrNotFound means that there is no such object.
	ErrNotFound = errors.New("not found")
)

// Client reaches one deployment. It is safe for concurrent use.
type Client struct {
	store  *store.Store
	queues *queue.Client
}

// New returns a client of the deployment with that name in cfg's region. An empty name is "default". It makes no call.
func New(cfg aws.Config, name string) *Client {
	d := deployment.Deployment{Name: cmp.Or(name, deployment.DefaultName), Region: cfg.Region}
	cfg = httpclient.Wrap(cfg)
	return &Client{store: store.New(cfg, d), queues: queue.New(cfg, d)}
}

// Parse reads the manifests of a YAML or JSON file. Its error is ErrInvalid, and lists every problem with its line.
func Parse(data []byte) ([]api.Manifest, error) {
	docs, err := manifest.Read("input", data)
	if err != nil {
		return nil, invalid(err.Error())
	}
	manifests := make([]api.Manifest, len(docs))
	for i, d := range docs {
		manifests[i] = d.Manifest
	}
	return manifests, nil
}

type invalid string

func (e invalid) Error() string { return string(e) }
func (invalid) Unwrap() error   { return ErrInvalid }
