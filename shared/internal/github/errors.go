package github

import (
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	gh "github.com/google/go-github/v93/github"
)

// After one of these, or a RateLimitError, the call has had no effect. After any other error, it may have.
var (
	ErrNotFound = errors.New("not found on GitHub")
	// ErrConflict means that a runner's name is taken, or that the runner to remove is busy.
	ErrConflict = errors.New("in use on GitHub")
	// ErrRefused will not pass until someone changes a setting.
	ErrRefused = errors.New("GitHub refused")
)

// RateLimitError means that GitHub wants no calls for a while.
type RateLimitError struct{ Until time.Time }

func (e *RateLimitError) Error() string {
	return "GitHub's rate limit is reached until " + e.Until.UTC().Format(time.RFC3339)
}

// limitedFor returns a limit that ends after some wait. GitHub advises a minute where it names none.
func limitedFor(wait time.Duration) error {
	if wait <= 0 {
		wait = time.Minute
	}
	return &RateLimitError{time.Now().Add(min(wait, time.Hour)).UTC()}
}

// translate sorts go-github's errors by what the caller does next.
func translate(err error) error {
	if primary, ok := errors.AsType[*gh.RateLimitError](err); ok {
		return limitedFor(time.Until(primary.Rate.Reset.Time))
	}
	if secondary, ok := errors.AsType[*gh.AbuseRateLimitError](err); ok {
		return limitedFor(secondary.GetRetryAfter())
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && errors.Is(err, ErrRefused) {
		return failed.Err // the installation's token was refused
	}
	reply, ok := errors.AsType[*gh.ErrorResponse](err)
	if !ok {
		return err
	}
	seconds, _ := strconv.Atoi(reply.Response.Header.Get("Retry-After"))
	switch status := reply.Response.StatusCode; {
	case status == http.StatusTooManyRequests, status == http.StatusForbidden && seconds > 0:
		return limitedFor(time.Duration(seconds) * time.Second)
	case status == http.StatusNotFound:
		return ErrNotFound
	case status == http.StatusConflict, status == http.StatusUnprocessableEntity && reply.Response.Request.Method == http.MethodDelete:
		return ErrConflict
	case status == http.StatusUnauthorized, status >= http.StatusInternalServerError: // a new token may mend the first
		return fmt.Errorf("GitHub answered %d: %.200s", status, reply.Message)
	default:
		return fmt.Errorf("%w (%d): %.200s", ErrRefused, status, reply.Message)
	}
}

// collect reads every page of a listing.
func collect[T any](listing iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range listing {
		if err != nil {
			return nil, translate(err)
		}
		all = append(all, item)
	}
	return all, nil
}
