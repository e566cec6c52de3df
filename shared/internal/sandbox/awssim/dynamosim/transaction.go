package dynamosim

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxTransactionItems = 100
	maxTransactionBytes = 4 << 20
	maxTokenLength      = 36
	tokenLifetime       = 10 * time.Minute
)

type transactItem struct {
	Put                    *putInput
	Delete, ConditionCheck *keyInput
}

type transactInput struct {
	TransactItems      []transactItem
	ClientRequestToken string
}

func (s *Service) transactWriteItems(_ *http.Request, in *transactInput) (out struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes, err := s.prepareAll(in)
	if err != nil {
		return out, err
	}
	if earlier := s.tokens.find(in.ClientRequestToken); earlier != nil {
		return out, earlier.replay(in)
	}
	if err := s.attemptAll(writes); err != nil {
		return out, err
	}
	use := s.tokens.add(in)
	s.commitAll(writes)
	use.committed = true
	return out, nil
}

// commitAll keeps other writes off each item until it has been committed.
func (s *Service) commitAll(writes []write) {
	for _, w := range writes {
		w.table.busy[w.key] = true
	}
	overlap, between := s.faults.Overlap, s.faults.BetweenWrites
	if overlap > 0 {
		s.unlocked(func() { time.Sleep(overlap) })
	}
	if between != nil {
		s.random.Shuffle(len(writes), func(i, j int) { writes[i], writes[j] = writes[j], writes[i] })
	}
	for i, w := range writes {
		if i > 0 && between != nil {
			s.unlocked(between)
		}
		s.commit(w)
		delete(w.table.busy, w.key)
	}
}

// unlocked lets other requests in while it does something.
func (s *Service) unlocked(do func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	do()
}

func (s *Service) prepareAll(in *transactInput) ([]write, error) {
	if n := len(in.TransactItems); n == 0 || n > maxTransactionItems {
		return nil, invalid("TransactItems must have 1 to %d members, not %d", maxTransactionItems, n)
	}
	if len(in.ClientRequestToken) > maxTokenLength {
		return nil, invalid("ClientRequestToken must have length less than or equal to %d", maxTokenLength)
	}
	var writes []write
	bytes, seen := 0, map[Key]bool{}
	for _, item := range in.TransactItems {
		w, err := s.prepareItem(item)
		if err != nil {
			return nil, err
		}
		if seen[w.name] {
			return nil, invalid("Transaction request cannot include multiple operations on one item")
		}
		if w.next != nil {
			bytes += w.next.size
		}
		writes, seen[w.name] = append(writes, w), true
	}
	if bytes > maxTransactionBytes {
		return nil, invalid("Transaction request cannot be larger than 4 MB")
	}
	return writes, nil
}

func (s *Service) prepareItem(item transactItem) (write, error) {
	switch {
	case item.Put != nil && item == transactItem{Put: item.Put}:
		return s.preparePut(item.Put)
	case item.Delete != nil && item == transactItem{Delete: item.Delete}:
		return s.prepareKeyed(item.Delete)
	case item.ConditionCheck == nil || item != transactItem{ConditionCheck: item.ConditionCheck}:
		return write{}, invalid("TransactItems can only contain one of ConditionCheck, Put or Delete")
	case item.ConditionCheck.ConditionExpression == nil:
		return write{}, invalid("A ConditionCheck must have a ConditionExpression")
	}
	w, err := s.prepareKeyed(item.ConditionCheck)
	w.checkOnly = true
	return w, err
}

type cancellationReason struct {
	Code    string
	Message string `json:",omitempty"`
}

// attemptAll returns the cancellation, if any of the writes cannot go ahead.
func (s *Service) attemptAll(writes []write) error {
	reasons, codes := make([]cancellationReason, len(writes)), make([]string, len(writes))
	for i, w := range writes {
		holds, units := w.attempt()
		s.usage.WriteUnits += 2 * units
		switch {
		case s.conflicts(w):
			reasons[i] = cancellationReason{"TransactionConflict", conflicted}
		case !holds:
			reasons[i] = cancellationReason{"ConditionalCheckFailed", conditionFailed}
		default:
			reasons[i].Code = "None"
		}
		codes[i] = reasons[i].Code
	}
	if !slices.ContainsFunc(codes, func(code string) bool { return code != "None" }) {
		return nil
	}
	if slices.Contains(codes, "TransactionConflict") {
		s.usage.Conflicts++
	}
	err := wire.Errorf("TransactionCanceledException",
		"Transaction cancelled, please refer cancellation reasons for specific reasons [%s]", strings.Join(codes, ", "))
	err.Body = struct {
		Type                string `json:"__type"`
		Message             string
		CancellationReasons []cancellationReason
	}{err.Code, err.Message, reasons}
	return err
}

// tokens remembers the transactions that went ahead lately.
type tokens struct {
	byName map[string]*tokenUse
	byAge  []*tokenUse
}

type tokenUse struct {
	request   *transactInput
	at        time.Time
	committed bool
}

func (t *tokens) find(name string) *tokenUse {
	for len(t.byAge) > 0 && time.Since(t.byAge[0].at) > tokenLifetime {
		delete(t.byName, t.byAge[0].request.ClientRequestToken)
		t.byAge[0], t.byAge = nil, t.byAge[1:]
	}
	return t.byName[name]
}

func (t *tokens) add(in *transactInput) *tokenUse {
	use := &tokenUse{request: in, at: time.Now()}
	if in.ClientRequestToken != "" {
		t.byName[in.ClientRequestToken], t.byAge = use, append(t.byAge, use)
	}
	return use
}

func (u *tokenUse) replay(in *transactInput) error {
	switch {
	case !reflect.DeepEqual(u.request, in):
		return wire.Errorf("IdempotentParameterMismatchException", "The token was used with different parameters")
	case !u.committed:
		return wire.Errorf("TransactionInProgressException", "The transaction with the given request token is already in progress")
	}
	return nil
}
