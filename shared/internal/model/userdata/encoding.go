package userdata

import (
	"encoding/base64"
	"io"
	"mime/quotedprintable"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fleetwright/fleetwright/shared/api"
)

// cloud-init's MIME parser garbles anything but ASCII in a part that is not encoded, so such parts are sent as base64.

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

var encodingHeader = regexp.MustCompile(`(?im)^Content-Transfer-Encoding:.*\n([ \t].*\n)*`)

func base64Part(header, body string) part {
	var encoded strings.Builder
	for line := range slices.Chunk([]byte(body), 57) {
		encoded.WriteString(base64.StdEncoding.EncodeToString(line) + "\n")
	}
	return part{encodingHeader.ReplaceAllString(header, "") + "Content-Transfer-Encoding: base64\n", encoded.String()}
}

// parts checks one of the user's parts, and returns what is sent for it.
func (e *entity) parts(f api.AMIFamily) ([]part, error) {
	switch err := e.check(f); {
	case err != nil:
		return nil, err
	case isASCII(e.body), e.mediaType == nodeConfigType: // nodeadm has a parser of its own
		return []part{e.part}, nil
	case strings.HasPrefix(e.mediaType, "multipart/"): // it cannot be encoded as a whole
		parts, _, err := splitMIME(f, e.header+"\n"+e.body, e.line)
		return parts, err
	}
	return []part{base64Part(e.header, e.content())}, nil
}

// content returns the body without its transfer encoding, as far as it can be decoded.
func (e *entity) content() string {
	var decoder io.Reader
	switch e.encoding {
	case "base64":
		decoder = base64.NewDecoder(base64.StdEncoding, strings.NewReader(strings.Join(strings.Fields(e.body), "")))
	case "quoted-printable":
		decoder = quotedprintable.NewReader(strings.NewReader(e.body))
	default:
		return e.body
	}
	decoded, _ := io.ReadAll(decoder)
	return string(decoded)
}
