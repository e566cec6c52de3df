// Package batch divides entries into batches that SQS and EventBridge accept.
package batch

const (
	// MaxEntries is the limit of both services.
	MaxEntries = 10
	// maxBytes is under the smallest limit that AWS documents for a batch of either service.
	maxBytes = 250_000
)

// Split keeps the order of the entries. One that is too large to share a batch gets its own.
func Split[T any](entries []T, size func(T) int) [][]T {
	var batches [][]T
	bytes := 0
	for _, e := range entries {
		if last := len(batches) - 1; last < 0 || len(batches[last]) == MaxEntries || bytes+size(e) > maxBytes {
			batches, bytes = append(batches, nil), 0
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], e)
		bytes += size(e)
	}
	return batches
}
