package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// event is a Lambda event, by its top-level fields.
type event map[string]json.RawMessage

// readEvent refuses an event that the function would take for an empty one, and so pass.
func readEvent(path string, f deployment.Function) (event, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w\n  set EVENT to one of events/%s-*.json", err, f.Name)
	}
	var e event
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &e); err != nil {
		return nil, fmt.Errorf("%s is not a Lambda event in JSON: %w\n  a manifest goes in a record's body, as in events/capacity-request.json", path, err)
	}
	if queued := e["Records"] != nil; queued != (f.Queue != "") || !queued && f.Every == 0 && !e.customResource() {
		return nil, fmt.Errorf("%s is not the kind of event that function %s takes\n  start from one of events/%[2]s-*.json", path, f.Name)
	}
	return e, nil
}

func (e event) customResource() bool { return e["RequestType"] != nil }

// judge reads what an invocation printed, whose last line is the handler's answer.
func judge(f deployment.Function, output []byte) error {
	output = bytes.TrimSpace(output)
	last := output[bytes.LastIndexByte(output, '\n')+1:]
	var answer struct {
		events.SQSEventResponse
		ErrorType, ErrorMessage string
	}
	switch err := json.Unmarshal(last, &answer); {
	case len(last) == 0:
		return errors.New("the handler never answered")
	case err != nil:
		return fmt.Errorf("the handler never answered: %s", last)
	case answer.ErrorType != "" || answer.ErrorMessage != "":
		return fmt.Errorf("the handler failed: %s: %s", answer.ErrorType, answer.ErrorMessage)
	case f.Queue != "" && answer.BatchItemFailures == nil:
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
