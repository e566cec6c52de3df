package userdata

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"mime"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
)

// part is one MIME part, as text. mime/multipart is no use for reading them: it
// reorders headers, gives no line numbers and fails on an unclosed last boundary.
type part struct {
	// header is empty, or ends in a newline.
	header, body string
}

func newPart(mediaType, body string) part {
	switch {
	case mediaType == nodeConfigType:
		return part{"Content-Type: " + mediaType + "\n", body}
	case isASCII(body):
		return part{"Content-Type: " + mediaType + "; charset=\"us-ascii\"\n", body}
	}
	return base64Part("Content-Type: "+mediaType+"; charset=\"utf-8\"\n", body)
}

func joinParts(parts []part) string {
	boundary := "//"
	collides := func(p part) bool {
		return strings.Contains(p.header, "--"+boundary) || strings.Contains(p.body, "--"+boundary)
	}
	for i := 1; slices.ContainsFunc(parts, collides); i++ {
		boundary = fmt.Sprintf("fleetwright-%d", i)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=%q\n\n", boundary)
	for _, p := range parts {
		fmt.Fprintf(&out, "--%s\n%s\n%s\n", boundary, p.header, p.body)
	}
	fmt.Fprintf(&out, "--%s--\n", boundary)
	return out.String()
}

// entity is a part that was read from the user data.
type entity struct {
	part
	line, bodyLine                int
	mediaType, boundary, encoding string
}

var headerLine = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*:|[ \t]+\S)`)

// readEntity splits text, which starts at a line of the user data, into its header and body.
func readEntity(text string, line int) (entity, error) {
	e := entity{line: line, bodyLine: line}
	end := 0
	for l := range strings.Lines(text) {
		e.bodyLine++
		if isBlank(l) {
			e.body = text[end+len(l):]
			break
		}
		if !headerLine.MatchString(l) {
			return e, faultAt(e.bodyLine-1, "this is not a MIME header: leave an empty line between the headers and the content")
		}
		end += len(l)
	}
	if end > 0 {
		e.header = strings.TrimSuffix(text[:end], "\n") + "\n"
	}
	fields, err := textproto.NewReader(bufio.NewReader(strings.NewReader(e.header + "\n"))).ReadMIMEHeader()
	if err != nil {
		return e, faultAt(line, "these MIME headers are malformed: write each as Name: value, not indented")
	}
	e.encoding = strings.ToLower(fields.Get("Content-Transfer-Encoding"))
	if contentType := fields.Get("Content-Type"); contentType != "" {
		mediaType, parameters, err := mime.ParseMediaType(contentType)
		if err != nil {
			return e, faultAt(line, `the Content-Type is malformed: write it as type/subtype; name="value", with the quotes`)
		}
		e.mediaType, e.boundary = mediaType, parameters["boundary"]
	}
	return e, nil
}

func (e *entity) check(f api.AMIFamily) error {
	switch e.encoding {
	case "base64":
		if _, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(e.body), "")); err != nil {
			return faultAt(e.line, "this part says that it is base64, and is not: encode it, or remove its Content-Transfer-Encoding")
		}
		return nil
	case "quoted-printable":
		return nil
	}
	return checkBody(f, e.mediaType, e.body, e.bodyLine)
}

// splitMIME returns the parts of a MIME document, each with its own headers.
func splitMIME(f api.AMIFamily, text string, line int) (parts []part, warnings []string, err error) {
	document, err := readEntity(text, line)
	switch {
	case err != nil:
		return nil, nil, err
	case document.mediaType == "":
		return nil, nil, faultAt(line, "the MIME headers have no Content-Type: add one, with no empty line before it")
	case !strings.HasPrefix(document.mediaType, "multipart/"):
		parts, err := document.parts(f)
		return parts, nil, err
	case document.boundary == "":
		return nil, nil, faultAt(line, `the multipart Content-Type names no boundary: add ; boundary="NAME"`)
	}
	sections := document.sections()
	if len(sections) == 1 {
		return nil, nil, faultAt(document.line, "no line holds the boundary that the Content-Type names: start each part with -- and that boundary")
	}
	for _, s := range sections {
		switch {
		case isBlank(s.text):
		case !s.isPart:
			warnings = append(warnings, fmt.Sprintf("user data has text outside any MIME part from line %d, which is left out: move it into a part, or remove it", s.line))
		default:
			e, err := readEntity(s.text, s.line)
			if err != nil {
				return nil, nil, err
			}
			own, err := e.parts(f)
			if err != nil {
				return nil, nil, err
			}
			parts = append(parts, own...)
		}
	}
	return parts, warnings, nil
}

// section is the text between two boundaries. The first, and any after a closing boundary, is no part.
type section struct {
	text   string
	line   int
	isPart bool
}

func (e *entity) sections() []section {
	var all []section
	current, start, offset, line := section{line: e.bodyLine}, 0, 0, e.bodyLine
	for l := range strings.Lines(e.body) {
		line++
		rest, ok := strings.CutPrefix(strings.TrimRight(l, " \t\n"), "--"+e.boundary)
		if ok && (rest == "" || rest == "--") {
			// The newline before a boundary belongs to the boundary.
			current.text = strings.TrimSuffix(e.body[start:offset], "\n")
			all = append(all, current)
			current, start = section{line: line, isPart: rest == ""}, offset+len(l)
		}
		offset += len(l)
	}
	current.text = e.body[start:]
	return append(all, current)
}
