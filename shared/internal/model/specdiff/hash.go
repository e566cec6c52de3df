package specdiff

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/fleetwright/fleetwright/shared/api"
)

// version must rise whenever an unchanged spec would get another hash.
const version = 2

// Hasher derives the hash annotations. Hashes of different versions cannot be compared.
type Hasher struct {
	Version int
	Sum     func(canonical []byte) uint64
}

// Current returns the hasher of this release.
func Current() Hasher {
	return Hasher{Version: version, Sum: func(canonical []byte) uint64 {
		sum := sha256.Sum256(canonical)
		return binary.BigEndian.Uint64(sum[:])
	}}
}

// Class hashes the fields of a class whose change replaces machines.
func (h Hasher) Class(spec *api.NodeClassSpec) string { return h.hash(classForm(spec)) }

// Pool hashes the fields of a pool whose change replaces machines.
func (h Hasher) Pool(spec *api.NodePoolSpec) string { return h.hash(poolForm(spec)) }

// hash skips what is unset, so that a new field changes no hash until it is used.
func (h Hasher) hash(f form) string {
	var canonical []byte
	for _, field := range slices.Sorted(maps.Keys(f)) {
		if l := f[field]; l.effect == Replaces && l.meaning() != "" {
			canonical = fmt.Appendf(canonical, "%d:%s%d:%s", len(field), field, len(l.value), l.value)
		}
	}
	return strconv.FormatUint(h.Sum(canonical), 10)
}
