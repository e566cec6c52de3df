package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// These calls are for the types that the client's scheme lacks, such as custom resources. They speak JSON.

func (c *Client) inJSON(verb, path string) *rest.Request {
	return c.rest.Verb(verb).AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).Timeout(CallTimeout).MaxRetries(0)
}

func decodeAnswer[T any](ctx context.Context, request *rest.Request) (*T, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	text, _ := result.Raw()
	answer := new(T)
	return answer, json.Unmarshal(text, answer)
}

// IsMissing reports whether the API server itself has said that there is no such object, and not something in front of it.
func IsMissing(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// Get reads an object. It returns nil only if the server says that there is none.
func Get[T any](ctx context.Context, c *Client, path string) (*T, error) {
	o, err := decodeAnswer[T](ctx, c.inJSON(http.MethodGet, path))
	if err != nil && !IsMissing(err) {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return o, nil
}

type pageOf[T any] struct {
	metav1.ListMeta `json:"metadata"`
	Items           []*T `json:"items"`
}

// ListAll reads a collection. It is a consistent read.
func ListAll[T any](ctx context.Context, c *Client, path string) (all []*T, _ error) {
	for next := ""; ; {
		request := c.inJSON(http.MethodGet, path).Param("limit", strconv.Itoa(pageSize)).Timeout(pageTimeout)
		if next != "" {
			request.Param("continue", next)
		}
		page, err := decodeAnswer[pageOf[T]](ctx, request)
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", path, err)
		}
		if all, next = append(all, page.Items...), page.Continue; next == "" {
			return all, nil
		}
	}
}

// Create adds an object to a collection, and returns it as stored.
func Create[T any](ctx context.Context, c *Client, collection string, o *T) (*T, error) {
	text, _ := json.Marshal(o) // API objects always encode
	created, err := decodeAnswer[T](ctx, c.inJSON(http.MethodPost, collection).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(text))
	if err != nil {
		return nil, fmt.Errorf("creating in %s: %w", collection, err)
	}
	return created, nil
}

// Edit sends what edit changes in a copy of an object, and returns the result. It makes no call if that is nothing,
// and fails with a conflict if the object has changed since it was read. Fields that T lacks are kept.
func Edit[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, c *Client, path string, o P, edit func(P)) (P, error) {
	before, _ := json.Marshal(o) // API objects always encode
	edited := P(new(T))
	if err := json.Unmarshal(before, edited); err != nil {
		return nil, err
	}
	edit(edited)
	after, _ := json.Marshal(edited)
	if bytes.Equal(before, after) {
		return o, nil
	}
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return nil, err
	}
	if patch, err = jsonpatch.MergeMergePatches(patch, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, o.GetResourceVersion())); err != nil {
		return nil, err
	}
	stored, err := decodeAnswer[T](ctx, c.inJSON(http.MethodPatch, path).SetHeader("Content-Type", string(types.MergePatchType)).Body(patch))
	if err != nil {
		return nil, fmt.Errorf("patching %s: %w", path, err)
	}
	return stored, nil
}

// EditLatest is Edit for an object that others write often. It returns nil if there is no such object.
func EditLatest[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, c *Client, path string, edit func(P)) (P, error) {
	const maxTries = 4
	for tries := 1; ; tries++ {
		current, err := Get[T](ctx, c, path)
		if current == nil {
			return nil, err
		}
		if edited, err := Edit(ctx, c, path, P(current), edit); !apierrors.IsConflict(err) || tries == maxTries {
			return edited, err
		}
	}
}

// Delete succeeds if that object is gone already.
func (c *Client) Delete(ctx context.Context, path string, uid types.UID) error {
	body, _ := json.Marshal(deleteOptions(uid)) // API objects always encode
	return unlessGone(c.inJSON(http.MethodDelete, path).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error())
}

// WatchMetadata passes each change of a collection to visit, from now until the server ends the watch. It calls opened first.
func (c *Client) WatchMetadata(ctx context.Context, path string, opened func(), visit func(watch.EventType, *metav1.ObjectMeta)) error {
	first, err := decodeAnswer[pageOf[struct{}]](ctx, c.inJSON(http.MethodGet, path).Param("limit", "1"))
	if err != nil {
		return fmt.Errorf("listing %s: %w", path, err)
	}
	stream, err := c.inJSON(http.MethodGet, path).Timeout(0).Param("watch", "true").Param("resourceVersion", first.ResourceVersion).Stream(ctx)
	if err != nil {
		return fmt.Errorf("watching %s: %w", path, err)
	}
	defer stream.Close()
	opened()
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType              `json:"type"`
			Object metav1.PartialObjectMetadata `json:"object"`
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) || event.Type == watch.Error {
			return nil
		} else if err != nil {
			return fmt.Errorf("watching %s: %w", path, err)
		}
		visit(event.Type, &event.Object.ObjectMeta)
	}
}
