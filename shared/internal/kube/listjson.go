package kube

import (
	"context"
	"encoding/json"
)

// ListJSON reads a small collection of a type that the client's scheme lacks.
func (c *Client) ListJSON(ctx context.Context, r Resource) ([]json.RawMessage, error) {
	var list struct{ Items []json.RawMessage }
	err := c.readJSON(ctx, string(r), &list)
	return list.Items, err
}
