package store

import (
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// ErrTooLarge means that DynamoDB would refuse a change for its size. Nothing was sent: commit less at a time.
var ErrTooLarge = errors.New("the change is too large for one transaction")

// ErrTooManyItems is the ErrTooLarge of a change that is large in its number of items, whatever their size.
var ErrTooManyItems = fmt.Errorf("%w: it has over %d items", ErrTooLarge, MaxWrites)

// SafeBytes is what a caller that cannot retry with less should keep a change to, by its own estimate.
const SafeBytes = maxPutBytes / 4

const (
	maxItemBytes = 400_000
	// maxPutBytes is half of DynamoDB's 4 MB, which also counts the items that are deleted or checked.
	maxPutBytes = 2_000_000
)

// checkSize is the one place that knows DynamoDB's limits on a transaction. It measures the items as they are encoded.
func checkSize(writes []types.TransactWriteItem) error {
	if len(writes) > MaxWrites {
		return ErrTooManyItems
	}
	total := 0
	for _, w := range writes {
		if w.Put == nil {
			continue
		}
		size := itemBytes(w.Put.Item)
		if size > maxItemBytes {
			return fmt.Errorf("%w: item %v has %d bytes", ErrTooLarge, keyOf(w.Put.Item), size)
		}
		total += size
	}
	if total > maxPutBytes {
		return fmt.Errorf("%w: it has %d bytes", ErrTooLarge, total)
	}
	return nil
}

func itemBytes(it item) (size int) {
	const numberBytes = 21
	for name, value := range it {
		switch v := value.(type) {
		case *types.AttributeValueMemberS:
			size += len(name) + len(v.Value)
		case *types.AttributeValueMemberB:
			size += len(name) + len(v.Value)
		default:
			size += len(name) + numberBytes
		}
	}
	return size
}
