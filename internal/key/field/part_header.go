package field

import (
	"strings"

	"golang.org/x/net/http/httpguts"
)

// maxPartHeader leaves room for a long file name in two encodings.
const maxPartHeader = 4 << 10

// A partHeader is what the header of one multipart part says.
type partHeader struct {
	text, name, contentType string
	transferEncoded         bool
}

func readPartHeader(header string) (p partHeader, err error) {
	p.text = header
	control := func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7F }
	if len(header) > maxPartHeader {
		return p, errPartHeader
	}
	dispositions := 0
	for line := range strings.SplitSeq(header, crlf) {
		key, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(key) || strings.ContainsFunc(value, control) {
			return p, errPartHeader
		}
		value = strings.TrimSpace(value)
		switch {
		case strings.EqualFold(key, "Content-Disposition"):
			// An odd one does no harm if it cannot name the field, which only an encoding could hide.
			dispositions++
			if plain := p.readDisposition(value); !plain {
				p.name = ""
				if strings.ContainsAny(value, "*%") || strings.Contains(value, "=?") {
					return p, errPartHeader
				}
			}
		case strings.EqualFold(key, "Content-Type"):
			p.contentType += ";" + value
		case strings.EqualFold(key, "Content-Transfer-Encoding"):
			identity := strings.EqualFold(value, "binary") || strings.EqualFold(value, "8bit") || strings.EqualFold(value, "7bit")
			p.transferEncoded = p.transferEncoded || !identity
		}
	}
	// Rack finds the word anywhere in the header.
	if dispositions > 1 || strings.Count(lowerASCII(header), "content-disposition:") != dispositions {
		return p, errPartHeader
	}
	return p, nil
}

// readDisposition takes one plain name, among parameters such as a file's name.
func (p *partHeader) readDisposition(value string) (plain bool) {
	kind, rest, _ := strings.Cut(value, ";")
	if !httpguts.ValidHeaderFieldName(strings.TrimSpace(kind)) || countNames(lowerASCII(value)) > 1 {
		return false
	}
	for parameters := 0; strings.TrimSpace(rest) != ""; parameters++ {
		key, text, after, ok := cutParameter(rest)
		switch {
		case !ok || parameters == 8:
			return false
		case strings.EqualFold(key, "name"):
			// Rack does not look for the name past a colon, and Java decodes "=?".
			before := value[:len(value)-len(rest)]
			if p.name != "" || text == "" || strings.ContainsAny(before, `:\`) || strings.Contains(text, `\`) || strings.Contains(text, "=?") {
				return false
			}
			p.name = text
		case strings.HasPrefix(strings.ToLower(key), "name"):
			return false
		}
		if hidesName(text) {
			return false
		}
		rest = after
	}
	return true
}

// cutParameter takes key=token or key="text", and the semicolon after it.
func cutParameter(list string) (key, text, rest string, ok bool) {
	key, rest, ok = strings.Cut(strings.TrimLeft(list, " \t"), "=")
	if !ok || !httpguts.ValidHeaderFieldName(key) {
		return "", "", "", false
	}
	if !strings.HasPrefix(rest, `"`) {
		text, rest, _ = strings.Cut(rest, ";")
		text = strings.TrimRight(text, " \t")
		// An unquoted name ends at a different character for each parser.
		token := httpguts.ValidHeaderFieldName(text) && !strings.Contains(text, "'")
		return key, text, rest, !strings.Contains(text, `"`) && (token || !strings.EqualFold(key, "name"))
	}
	for i := 1; i < len(rest); i++ {
		switch rest[i] {
		case '\\':
			i++
		case '"':
			between, after, _ := strings.Cut(rest[i+1:], ";")
			return key, rest[1:i], after, strings.TrimSpace(between) == ""
		}
	}
	return "", "", "", false
}

// countNames counts what Rust's multer could take for the parameter: the word before an equals
// sign, and after a space, a semicolon or the word itself, also within quotes.
func countNames(disposition string) (n int) {
	for before, after, found := strings.Cut(disposition, "name"); found; before, after, found = strings.Cut(after, "name") {
		standsAlone := before == "" || strings.ContainsAny(before[len(before)-1:], " \t;")
		if standsAlone && strings.HasPrefix(strings.TrimLeft(after, " \t"), "=") {
			n++
		}
	}
	return n
}

// hidesName reports whether a parser that ignores quotes would find a name in text.
func hidesName(text string) bool {
	for {
		_, after, found := strings.Cut(text, ";")
		if !found {
			return false
		}
		text = strings.TrimLeft(after, " \t,;\"'\\")
		if rest, ok := cutName(text, "name"); ok && strings.IndexAny(strings.TrimLeft(rest, " \t\"\\"), "=*") == 0 {
			return true
		}
	}
}
