package userdata

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf16"
)

var (
	powershellStart = regexp.MustCompile(`^(?i)<(powershell|script)>`)
	powershellBlock = regexp.MustCompile(`^(?is)\s*<powershell>(.*)</powershell>\s*$`)
	// A tag of EC2Launch's own, or the start of another family's user data.
	notPowershell = regexp.MustCompile(`(?i)</?powershell>|^\s*(<script>|<persist>|#!\S*(/| |/env )(ba)?sh\b|#cloud-config|MIME-Version:|Content-Type:|\[settings[.\]])`)
)

func (n *node) windows(user string) (string, error) {
	start, end := 0, len(user)
	if m := powershellBlock.FindStringSubmatchIndex(user); m != nil {
		start, end = m[2], m[3]
	}
	script := user[start:end]
	if m := notPowershell.FindStringIndex(script); m != nil {
		return "", faultAt(lineAt(user, start+m[1]),
			"Windows user data must be one PowerShell script, with no tags but a <powershell> pair around it: rewrite it, or use amiFamily: Custom")
	}
	var out strings.Builder
	out.WriteString("<powershell>\n")
	if !isBlank(script) {
		// The empty line ends a command that the user's last line left continued.
		out.WriteString(strings.Trim(script, "\n") + "\n\n")
	}
	out.WriteString(`& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"`)
	for _, option := range [][2]string{
		{"EKSClusterName", n.cluster.Name},
		{"APIServerEndpoint", n.cluster.Endpoint},
		{"Base64ClusterCA", n.cluster.CA},
		{"KubeletExtraArgs", n.extraArgs()},
		{"DNSClusterIP", n.dnsIP()},
		// Given the endpoint, the script no longer asks EKS for this, and guesses it.
		{"ServiceCIDR", n.cluster.ServiceCIDR},
	} {
		if option[1] != "" {
			fmt.Fprintf(&out, " -%s %s", option[0], powershellQuote(option[1]))
		}
	}
	out.WriteString("\n</powershell>\n")
	return out.String(), nil
}

// powershellQuote returns an expression whose value is s. All but printable ASCII
// is written by number: PowerShell takes curly quotes for quotes, and reads a
// script in the system's code page. So is the slash of "</", which could end the block.
func powershellQuote(s string) string {
	var out strings.Builder
	numbered, previous := false, uint16(0)
	for _, unit := range utf16.Encode([]rune(s)) {
		switch {
		case unit == '\'':
			out.WriteString("''")
		case unit < ' ' || unit > '~' || unit == '/' && previous == '<':
			fmt.Fprintf(&out, "'+[char]%d+'", unit)
			numbered = true
		default:
			out.WriteByte(byte(unit))
		}
		previous = unit
	}
	if numbered {
		return "('" + out.String() + "')"
	}
	return "'" + out.String() + "'"
}
