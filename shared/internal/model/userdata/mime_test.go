package userdata

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
)

const (
	script     = "#!/bin/bash\necho \"${HOME}\"\n"
	userConfig = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"
	mixed      = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n"
	scriptPart = "--B\nContent-Type: text/x-shellscript\n\n" + script + "\n"
)

var merges = map[string]struct {
	user string
	want []parsedPart
}{
	"nothing adds no part":          {" \n", nil},
	"a script":                      {script, []parsedPart{{shellType, script}}},
	"a BOM and blank lines go":      {"\ufeff\n\n" + script, []parsedPart{{shellType, script}}},
	"a script that parses as YAML":  {"echo note: hi\n", []parsedPart{{shellType, "echo note: hi\n"}}},
	"a script that is not ASCII":    {"#!/bin/sh\necho €\n", []parsedPart{{shellType, "#!/bin/sh\necho €\n"}}},
	"a script holding our boundary": {script + "--//\n--fleetwright-1--\n", []parsedPart{{shellType, script + "--//\n--fleetwright-1--\n"}}},
	"cloud-config":                  {"#cloud-config\npackages: [git]\n", []parsedPart{{cloudConfigType, "#cloud-config\npackages: [git]\n"}}},
	"a boothook":                    {"#cloud-boothook\necho\n", []parsedPart{{"text/cloud-boothook", "#cloud-boothook\necho\n"}}},
	"a NodeConfig":                  {"# ours\n---\n" + userConfig, []parsedPart{{nodeConfigType, "# ours\n---\n" + userConfig}}},
	"a NodeConfig in JSON": {
		`{"apiVersion":"node.eks.aws/v1alpha1","kind":"NodeConfig"}`,
		[]parsedPart{{nodeConfigType, `{"apiVersion":"node.eks.aws/v1alpha1","kind":"NodeConfig"}`}},
	},
	"a single MIME part":        {"content-type: text/x-shellscript\n\n" + script, []parsedPart{{shellType, script}}},
	"an unclosed last boundary": {mixed + scriptPart + "--B\n", []parsedPart{{shellType, script}}},
	"no last boundary":          {mixed + scriptPart, []parsedPart{{shellType, script + "\n"}}},
	"a part with no headers":    {mixed + "--B \n\n" + script + "\n--B--", []parsedPart{{"", script}}},
	"a line that only starts like the boundary": {
		mixed + scriptPart + "--Bx\n--B--", []parsedPart{{shellType, script + "\n--Bx"}},
	},
	"parts keep their order and encoding": {
		mixed + "--B\nContent-Type: application/node.eks.aws\n\n" + userConfig + "\n" + scriptPart +
			"--B\nContent-Type: text/x-shellscript\nContent-Transfer-Encoding: base64\n\nIyEvYmluL3No\nCg==\n--B--\n",
		[]parsedPart{{nodeConfigType, userConfig}, {shellType, script}, {shellType, "#!/bin/sh\n"}},
	},
}

func TestUserPartsComeFirst(t *testing.T) {
	for name, tt := range merges {
		t.Run(name, func(t *testing.T) {
			document := mustRender(t, Input{Spec: class(api.AL2023, tt.user)})
			generated := lastPart(t, mustRender(t, Input{Spec: class(api.AL2023, "")}))
			if diff := cmp.Diff(append(tt.want, generated), readParts(t, document)); diff != "" {
				t.Error(diff)
			}
			if crlf := mustRender(t, Input{Spec: class(api.AL2023, strings.ReplaceAll(tt.user, "\n", "\r\n"))}); crlf != document {
				t.Errorf("with CRLF line endings:\n%s", cmp.Diff(document, crlf))
			}
		})
	}
}

func TestHeadersStayAsWritten(t *testing.T) {
	const p = "X-Z: 1\ncontent-type: text/x-shellscript;\n charset=utf-8\nContent-Transfer-Encoding: quoted-printable\nMerge-Type: list(append)\n\na=3Db\n"
	if got := mustRender(t, Input{Spec: class(api.AL2, mixed+"--B\n"+p+"--B--\n")}); !strings.Contains(got, "--//\n"+p+"--//\n") {
		t.Errorf("the part changed:\n%s", got)
	}
}

func TestTextBeyondASCIIIsEncodedForCloudInit(t *testing.T) {
	if got := mustRender(t, Input{Spec: class(api.AL2, "#!/bin/sh\necho €\n")}); strings.Contains(got, "€") {
		t.Errorf("the script is not encoded:\n%s", got)
	}
}

func TestCustomIsByteForByte(t *testing.T) {
	for _, user := range []string{"", " \n", "\ufeff#!/bin/sh\r\n\xff", mixed + "--B", strings.Repeat("x", MaxBytes)} {
		got, err := Render(Input{Spec: class(api.Custom, user), Labels: map[string]string{"a": "b"}, MaxPods: 9})
		if got != user || err != nil {
			t.Errorf("%.40q became %.40q, %v", user, got, err)
		}
	}
}

// FuzzMerge requires that any user data is either refused with a line inside it,
// or merged into something that the machine can parse and that joins the cluster.
func FuzzMerge(f *testing.F) {
	for _, tt := range merges {
		f.Add(tt.user)
	}
	f.Add(userTOML)
	f.Add("<powershell>\nWrite-Host hi\n</powershell>")
	f.Fuzz(func(t *testing.T, user string) {
		for _, family := range []api.AMIFamily{api.AL2023, api.AL2, api.Bottlerocket, api.Windows2022} {
			text, err := Render(Input{Spec: class(family, user), Cluster: demo})
			if err != nil {
				if e, ok := errors.AsType[*Error](err); !ok || e.Line < 0 || e.Line > 1+strings.Count(user, "\n") {
					t.Fatalf("%s: %v", family, err)
				}
				continue
			}
			if _, err := Check(class(family, user)); err != nil || len(text) > MaxBytes {
				t.Fatalf("%s: rendered %d bytes, and Check says %v", family, len(text), err)
			}
			switch family {
			case api.Bottlerocket:
				checkKept(t, readTOML(t, clean(family, user)), readTOML(t, text))
			case api.Windows2022:
				if strings.Count(text, "<powershell>") != 1 || strings.Count(text, "</powershell>") != 1 {
					t.Fatalf("not one block: %q", text)
				}
			default:
				users, _, _ := userParts(family, clean(family, user))
				got := readParts(t, text)
				if len(got) != len(users)+1 || !strings.Contains(got[len(users)].Body, demo.Endpoint) {
					t.Fatalf("%s: %d user parts became %q", family, len(users), got)
				}
			}
		}
	})
}
