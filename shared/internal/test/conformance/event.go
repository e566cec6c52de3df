package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// event is a Lambda event, by its top-level fields.
type event map[string]json.RawMessage

// findEvent takes the name of a sample, with any folder or none, for a file that is not there.
func findEvent(root, path string) string {
	if _, err := os.Stat(path); err == nil {
		return path
	}
	return filepath.Join(root, "events", "lambda", filepath.Base(path))
}

// readEvent refuses an event that the function would take for an empty one, and so pass.
func readEvent(path string, f deployment.Function) (event, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w\n  set EVENT to one of events/lambda/%s-*.json", err, f.Name)
	}
	var e event
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &e); err != nil {
		return nil, fmt.Errorf("%s is not a Lambda event in JSON: %w\n  a manifest goes in a record's body, as in events/lambda/capacity-request.json", path, err)
	}
	if !e.suits(f) {
		return nil, fmt.Errorf("%s is not the kind of event that function %s takes\n  start from one of events/lambda/%[2]s-*.json", path, f.Name)
	}
	return e, nil
}

// suits reports whether the event is of a kind that triggers the function.
func (e event) suits(f deployment.Function) bool {
	switch {
	case e["Records"] != nil:
		return f.Queue != ""
	case e["requestContext"] != nil:
		return f.URL
	case e.customResource():
		return f.Queue == "" && !f.URL
	}
	return f.Every > 0
}

func (e event) customResource() bool { return e["RequestType"] != nil }

// judge reads what an invocation printed, whose last line is the handler's answer.
func judge(e event, output []byte) error {
	output = bytes.TrimSpace(output)
	last := output[bytes.LastIndexByte(output, '\n')+1:]
	var answer struct {
		events.SQSEventResponse
		ErrorType, ErrorMessage string
		StatusCode              int
		Body                    string
	}
	switch err := json.Unmarshal(last, &answer); {
	case len(last) == 0:
		return errors.New("the handler never answered")
	case err != nil:
		return fmt.Errorf("the handler never answered: %s", last)
	case answer.ErrorType != "" || answer.ErrorMessage != "":
		return fmt.Errorf("the handler failed: %s: %s", answer.ErrorType, answer.ErrorMessage)
	case answer.StatusCode >= http.StatusBadRequest:
		return fmt.Errorf("the handler answered %d: %s", answer.StatusCode, strings.TrimSpace(answer.Body))
	case e["Records"] != nil && answer.BatchItemFailures == nil:
		return fmt.Errorf("the handler never answered for its batch: %s", last)
	case len(answer.BatchItemFailures) > 0:
		var ids []string
		for _, failure := range answer.BatchItemFailures {
			ids = append(ids, failure.ItemIdentifier)
		}
		return fmt.Errorf("the handler failed these messages, and its log says why: %s", strings.Join(ids, ", "))
	}
	return nil
}
