package sqssim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/btree"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxDelay      = 15 * time.Minute
	maxVisibility = 12 * time.Hour
	maxRetention  = 14 * 24 * time.Hour
	maxWait       = 20 * time.Second
)

// validName is the rule for the names of queues and the ids of batch entries.
var validName = regexp.MustCompile(`^[\w-]{1,80}$`)

// CreateQueue adds a queue, unless the same one is there. Visibility and Retention have SQS's defaults.
func (s *Service) CreateQueue(spec Queue) error {
	spec.Visibility, spec.Retention = cmp.Or(spec.Visibility, 30*time.Second), cmp.Or(spec.Retention, 4*24*time.Hour)
	return s.create(spec)
}

func (s *Service) create(spec Queue) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	existing, dead := s.queues[spec.Name], s.queues[spec.DeadLetter]
	switch {
	case !validName.MatchString(spec.Name):
		return invalid("A queue name can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length")
	case spec.DeadLetter != "" && (dead == nil || spec.MaxReceives < 1 || spec.MaxReceives > 1000):
		return invalid("RedrivePolicy needs a dead-letter queue that exists, and a maxReceiveCount of 1 to 1000")
	case existing != nil && existing.Queue != spec:
		return &wire.Error{Code: "QueueNameExists", QueryCode: "QueueAlreadyExists", Message: "A queue already exists with the same name and different attributes"}
	case existing == nil:
		s.queues[spec.Name] = &queue{
			Queue: spec, arn: s.ARN(spec.Name), dead: dead, created: time.Now(),
			byRef: map[Ref]*Message{}, byVisibility: btree.NewG(16, visibleSooner),
		}
	}
	return nil
}

type setting struct {
	value       *time.Duration
	least, most time.Duration
}

func (q *Queue) settings() map[string]setting {
	return map[string]setting{
		"VisibilityTimeout":             {&q.Visibility, 0, maxVisibility},
		"MessageRetentionPeriod":        {&q.Retention, time.Minute, maxRetention},
		"DelaySeconds":                  {&q.Delay, 0, maxDelay},
		"ReceiveMessageWaitTimeSeconds": {&q.ReceiveWaitTime, 0, maxWait},
	}
}

// address is a queue's URL, in a request or a response.
type address struct {
	URL string `json:"QueueUrl"`
}

func (s *Service) url(r *http.Request, name string) string {
	return "http://" + r.Host + "/" + s.account + "/" + name
}

// at finds a queue by the path of its URL: one server has many names.
func (s *Service) at(a address) (*queue, error) {
	u, err := url.Parse(a.URL)
	if err != nil || a.URL == "" {
		return nil, wire.Errorf("InvalidAddress", "The address %q is not valid for this endpoint.", a.URL)
	}
	return s.find(strings.TrimPrefix(u.Path, "/"+s.account+"/"))
}

type createInput struct {
	QueueName  string
	Attributes map[string]string
}

func (s *Service) createQueue(r *http.Request, in *createInput) (address, error) {
	spec := Queue{Name: in.QueueName, Visibility: 30 * time.Second, Retention: 4 * 24 * time.Hour}
	for _, name := range slices.Sorted(maps.Keys(in.Attributes)) {
		if err := s.set(&spec, name, in.Attributes[name]); err != nil {
			return address{}, err
		}
	}
	return address{s.url(r, in.QueueName)}, s.create(spec)
}

func (s *Service) set(q *Queue, name, value string) error {
	bad := wire.Errorf("InvalidAttributeValue", "Invalid value for the parameter %s.", name)
	if name == "RedrivePolicy" {
		var policy struct {
			Target string      `json:"deadLetterTargetArn"`
			Count  json.Number `json:"maxReceiveCount"`
		}
		if json.Unmarshal([]byte(value), &policy) != nil || !strings.HasPrefix(policy.Target, s.ARN("")) {
			return bad
		}
		q.DeadLetter = strings.TrimPrefix(policy.Target, s.ARN(""))
		q.MaxReceives, _ = strconv.Atoi(policy.Count.String()) // create refuses zero
		return nil
	}
	setting, known := q.settings()[name]
	if !known {
		return wire.Errorf("InvalidAttributeName", "Attribute %s is unknown or not simulated.", name)
	}
	n, err := strconv.ParseInt(value, 10, 32)
	*setting.value = time.Duration(n) * time.Second
	if err != nil || *setting.value < setting.least || *setting.value > setting.most {
		return bad
	}
	return nil
}

func (s *Service) getQueueURL(r *http.Request, in *struct{ QueueName string }) (address, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.find(in.QueueName)
	return address{s.url(r, in.QueueName)}, err
}

type listOutput struct {
	URLs []string `json:"QueueUrls,omitempty"`
}

func (s *Service) listQueues(r *http.Request, in *struct{ QueueNamePrefix string }) (out listOutput, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.queues)) {
		if strings.HasPrefix(name, in.QueueNamePrefix) {
			out.URLs = append(out.URLs, s.url(r, name))
		}
	}
	return out, nil
}

type attributesInput struct {
	address
	AttributeNames []string
}

func (s *Service) getQueueAttributes(_ *http.Request, in *attributesInput) (out struct{ Attributes map[string]string }, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.at(in.address)
	if err != nil {
		return out, err
	}
	all := q.attributes(time.Now())
	for _, name := range in.AttributeNames {
		if all[name] == "" && name != "All" && name != "RedrivePolicy" {
			return out, wire.Errorf("InvalidAttributeName", "Attribute %s is unknown or not simulated.", name)
		}
	}
	out.Attributes = selected(all, in.AttributeNames)
	return out, nil
}

func selected(all map[string]string, names []string) map[string]string {
	if !slices.Contains(names, "All") {
		maps.DeleteFunc(all, func(name, _ string) bool { return !slices.Contains(names, name) })
	}
	return all
}

func (q *queue) attributes(now time.Time) map[string]string {
	var visible, delayed, inFlight int
	q.each(now, func(m *Message) bool {
		switch {
		case !m.VisibleAt.After(now):
			visible++
		case m.received.IsZero():
			delayed++
		default:
			inFlight++
		}
		return true
	})
	all := map[string]string{
		"QueueArn":                              q.arn,
		"CreatedTimestamp":                      strconv.FormatInt(q.created.Unix(), 10),
		"MaximumMessageSize":                    strconv.Itoa(maxBytes),
		"ApproximateNumberOfMessages":           strconv.Itoa(visible),
		"ApproximateNumberOfMessagesDelayed":    strconv.Itoa(delayed),
		"ApproximateNumberOfMessagesNotVisible": strconv.Itoa(inFlight),
	}
	for name, setting := range q.settings() {
		all[name] = strconv.Itoa(int(setting.value.Seconds()))
	}
	if q.dead != nil {
		all["RedrivePolicy"] = fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`, q.dead.arn, q.MaxReceives)
	}
	return all
}

func (s *Service) purgeQueue(_ *http.Request, in *address) (out struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.at(*in)
	if err != nil {
		return out, err
	}
	if time.Since(q.purged) < time.Minute {
		return out, refusal("PurgeQueueInProgress", "Only one PurgeQueue operation on a queue is allowed every 60 seconds.")
	}
	q.purged = time.Now()
	clear(q.byRef)
	q.byVisibility.Clear(false)
	return out, nil
}
