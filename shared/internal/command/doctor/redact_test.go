package doctor_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
)

func TestRedactRemovesWhatIdentifiesAnAccountAndKeepsTheRest(t *testing.T) {
	for text, want := range map[string]string{
		"arn:aws:sts::210987654321:assumed-role/Admin/pat@example.com in us-east-1":     "<arn-1> in us-east-1",
		"User: arn:aws-cn:iam::210987654321:user/a is denied arn:aws:s3:::b/*.":         "User: <arn-1> is denied <arn-2>.",
		"account 210987654321, 2109-8765-4321, and role ci_210987654321_node":           "account <account-1>, <account-2>, and role ci_<account-1>_node",
		`Get "https://AB12.gr7.us-east-1.eks.amazonaws.com/api/v1/pods": timeout`:       `Get "<url-1>": timeout`,
		"dial tcp: lookup git.acme.example on 10.0.0.2:53, dial [fd00::1]:443":          "dial tcp: <host-1> on <address-1>:53, dial <address-2>:443",
		"Node ip-10-0-1-7.ec2.internal, certificate for git.acme.com, pat@example.com":  "Node <host-1>, certificate for <host-2>, <email-1>",
		"key AKIA" + strings.Repeat("A", 16) + ", token ghs_" + strings.Repeat("a", 36): "key <key-1>, token <token-1>",
		"Encoded authorization failure message: " + strings.Repeat("aB-9_", 40):         "Encoded authorization failure message: <token-1>",
		"i-0d8919406d6e01cc2 has vol-076c90dc0562a98d7; i-0d8919406d6e01cc2 again":      "<instance-1> has <id-1>; <instance-1> again",
		"plan 3f2504e0-4f89-41d3-9a0c-0305e82c3301":                                     "plan <id-1>",

		"app on https://github.com; --aws-service-name spot.amazonaws.com":  "",
		"m7g.medium at 0.0115, al2023@latest, L-1216C47A, v1.2.3, 6903Mi":   "",
		"read the log /aws/lambda/fleetwright-default-capacity in pool gpu": "",
	} {
		if want == "" {
			want = text
		}
		if got := doctor.Redact([]doctor.Result{{Message: text, Fix: text}})[0]; got.Message != want || got.Fix != want {
			t.Errorf("got  %+v\nwant %s", got, want)
		}
	}
}
