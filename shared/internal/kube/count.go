package kube

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
)

// Count returns the size of a collection, and reads only one of its objects. A server that does not say gives too low a count.
func (c *Client) Count(ctx context.Context, r Resource) (int, error) {
	page, err := c.page(ctx, r, "", 1, "")
	if err != nil {
		return 0, err
	}
	return meta.LenList(page) + int(*cmp.Or(page.GetRemainingItemCount(), new(int64))), nil
}
