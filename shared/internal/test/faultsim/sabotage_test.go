package faultsim

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

func TestSabotageIsCaught(t *testing.T) {
	mostSeeds := 5 * withRequests().seeds // some bugs show only in a narrow race
	for _, test := range []struct {
		name     string
		sabotage sabotage
		caughtBy invariant
	}{
		{"a fresh token on replay", freshTokens(), launchOnce},
		{"no version check on usage", sabotage{request: unguard("usage#")}, withinLimits},
		{"no version check on a quota", sabotage{request: unguard("quota#"), needs: (*stack).sharesQuota}, withinQuota},
		{"no version check on an adoption", sabotage{request: unguard("usage#", "claim#", "ledger"), needs: (*stack).keepsStandby}, adoptedOnce},
		{"no mark on a drifted standby", sabotage{request: forget("drift"), needs: (*stack).keepsStandby}, adoptedFresh},
		{"no mark on a pool that requests wait for", sabotage{request: forget("contended")}, inOrder},
		{"no ownership check on deletion", sabotage{request: listAllTemplates, response: claimAllTemplates}, handsOff},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			for seed := uint64(1); seed <= mostSeeds; seed++ {
				// Only what a check sees at the very step counts here, not what is left over at the end.
				if v := withRequests().simulate(t, seed, test.sabotage).violation; v != nil && v.invariant == test.caughtBy && !v.leftOver {
					t.Logf("seed %d: %s", seed, v.detail)
					return
				}
			}
			t.Errorf("none of %d seeds broke %q", mostSeeds, test.caughtBy)
		})
	}
}

func freshTokens() sabotage {
	var attempts atomic.Int64
	return sabotage{request: func(action string, body []byte) []byte {
		if action != "CreateFleet" {
			return body
		}
		form := must(url.ParseQuery(string(body)))
		form.Set("ClientToken", strconv.FormatInt(attempts.Add(1), 10))
		return []byte(form.Encode())
	}}
}

// unguard takes the version check off each write of the items whose keys start with the prefixes.
func unguard(prefixes ...string) func(string, []byte) []byte {
	return func(action string, body []byte) []byte {
		for _, prefix := range prefixes {
			body = unguardWrites(prefix, action, body)
		}
		return body
	}
}

func unguardWrites(prefix, action string, body []byte) []byte {
	if action != "TransactWriteItems" {
		return body
	}
	var in struct {
		ClientRequestToken string
		TransactItems      []map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(body, &in); err != nil {
		panic(err)
	}
	for _, write := range in.TransactItems {
		if put := write["Put"]; bytes.Contains(put["Item"], []byte(`"`+prefix)) {
			write["Put"] = map[string]json.RawMessage{"TableName": put["TableName"], "Item": put["Item"]}
		}
	}
	return must(json.Marshal(in))
}

var compressedDocument = regexp.MustCompile(`"gzip":\{"B":"([^"]*)"\}`)

// forget drops, from each document that is stored, the fields whose names start with a prefix.
func forget(prefix string) func(string, []byte) []byte {
	return func(_ string, body []byte) []byte {
		body = compressedDocument.ReplaceAllFunc(body, func(attribute []byte) []byte {
			packed := must(base64.StdEncoding.DecodeString(string(compressedDocument.FindSubmatch(attribute)[1])))
			doc := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
			return fmt.Appendf(nil, `"doc":{"S":%s}`, must(json.Marshal(string(doc))))
		})
		return bytes.ReplaceAll(body, []byte(`\"`+prefix), []byte(`\"ignored`))
	}
}

func listAllTemplates(action string, body []byte) []byte {
	if action != "DescribeLaunchTemplates" {
		return body
	}
	form := must(url.ParseQuery(string(body)))
	for key := range form {
		if form.Get(key) == "tag:"+tags.Deployment {
			form.Set(strings.TrimSuffix(key, "Name")+"Value.1", "*")
		}
	}
	return []byte(form.Encode())
}

func claimAllTemplates(action string, body []byte) []byte {
	if action != "DescribeLaunchTemplates" {
		return body
	}
	return bytes.ReplaceAll(body, []byte(">"+stranger+"<"), []byte(">demo<"))
}
