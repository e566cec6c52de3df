package store

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Format is the version of the documents that this release writes, and the newest that it reads.
const Format = 3

const (
	formatAttribute  = "format"
	versionAttribute = "version"
	plainAttribute   = "doc"
	gzipAttribute    = "gzip"
	// A write is billed by the KB, twice over in a transaction. Up to this size, a document and its key take only one.
	compressAbove = 800
)

type item = map[string]types.AttributeValue

// Writers are pooled, since each holds a megabyte of tables.
var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	return w
}}

// Readers are pooled too. Each holds 40 KB, which is many times the size of a claim.
var decompressors = sync.Pool{New: func() any { return new(gzip.Reader) }}

// encode returns the item of a record's next version.
func encode(r state.Record, p location, now time.Time) (item, error) {
	doc, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	it := p.item()
	it[formatAttribute], it[versionAttribute] = number(Format), number(r.Stored().Version+1)
	if s, ok := r.(state.Scheduled); ok && !s.Due(now).IsZero() {
		it[deployment.DueShard] = &types.AttributeValueMemberS{Value: string(p.shard)}
		it[deployment.Due] = number(s.Due(now).Add(time.Second - 1).Unix())
	}
	if e, ok := r.(state.Expiring); ok && !e.Expires().IsZero() {
		it[deployment.TTL] = number(e.Expires().Unix() + 1)
	}
	if len(doc) <= compressAbove {
		it[plainAttribute] = &types.AttributeValueMemberS{Value: string(doc)}
		return it, nil
	}
	var packed bytes.Buffer
	w := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&packed)
	_, err = w.Write(doc)
	err = errors.Join(err, w.Close())
	it[gzipAttribute] = &types.AttributeValueMemberB{Value: packed.Bytes()}
	return it, err
}

func decode(it item, r state.Record) error {
	if format := integer(it, formatAttribute); format > Format {
		return fmt.Errorf("item %v has format %d, and this release reads up to %d: upgrade it", keyOf(it), format, Format)
	}
	doc, err := document(it)
	if err == nil {
		err = json.Unmarshal(doc, r)
	}
	if format := integer(it, formatAttribute); err == nil && format < Format {
		err = migrate(format, doc, r)
	}
	if err != nil {
		return fmt.Errorf("decoding item %v: %w", keyOf(it), err)
	}
	r.Stored().Version = integer(it, versionAttribute)
	return nil
}

func document(it item) ([]byte, error) {
	packed, ok := it[gzipAttribute].(*types.AttributeValueMemberB)
	if !ok {
		return []byte(text(it, plainAttribute)), nil
	}
	r := decompressors.Get().(*gzip.Reader)
	defer decompressors.Put(r)
	if err := r.Reset(bytes.NewReader(packed.Value)); err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

func integer(it item, name string) (n int64) {
	if v, ok := it[name].(*types.AttributeValueMemberN); ok {
		n, _ = strconv.ParseInt(v.Value, 10, 64)
	}
	return n
}

func text(it item, name string) string {
	if v, ok := it[name].(*types.AttributeValueMemberS); ok {
		return v.Value
	}
	return ""
}
