package bodyfield

import (
	"bytes"
	"net/http"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
)

func isCompressed(header http.Header) bool {
	for _, line := range header.Values("Content-Encoding") {
		for coding := range strings.SplitSeq(line, ",") {
			if coding = strings.TrimSpace(coding); coding != "" && !strings.EqualFold(coding, "identity") {
				return true
			}
		}
	}
	return false
}

// wideStart is two ASCII characters in UTF-16 or UTF-32, in either byte order.
// A looser test for NULs would take many binary formats for text.
var wideStart = regexp.MustCompile(`^(?:(?:\x00[\s!-~]){2}|(?:[\s!-~]\x00){2}|(?:\x00{3}[\s!-~]){2}|(?:[\s!-~]\x00{3}){2})`)

// isWideText recognises the UTF-16 and UTF-32 that the JSON parsers of Python
// and Java detect by themselves.
func isWideText(body []byte) bool {
	for _, byteOrderMark := range []string{"\xFF\xFE", "\xFE\xFF", "\x00\x00\xFE\xFF"} {
		if bytes.HasPrefix(body, []byte(byteOrderMark)) {
			return true
		}
	}
	start := body[:min(len(body), 8)]
	return bytes.IndexByte(start, 0) >= 0 && wideStart.Match(start)
}

// charset is a declared encoding that leaves ASCII as it is, such as Latin-1.
// The zero value is UTF-8.
type charset struct {
	legacy encoding.Encoding
}

// decode converts s to UTF-8, and reports whether that changed it.
func (c charset) decode(s string) (decoded string, differs bool) {
	if c.legacy == nil || isASCII(s) {
		return s, false
	}
	decoded, err := c.legacy.NewDecoder().String(s)
	return decoded, err == nil && decoded != s
}

// charsetParameter also matches in headers that package mime rejects, as other
// parsers do. It captures the charset* forms whole, so that they are unknown.
var charsetParameter = regexp.MustCompile(`(?i)charset(?:\s*=[\s"']*([^"';,\s]*)|(\*))`)

// declaredCharset refuses the charsets in which ASCII bytes can spell other
// text, such as UTF-7 and EBCDIC, by refusing all that it does not know.
func declaredCharset(contentTypes []string) (charset, error) {
	var declared charset
	for _, contentType := range contentTypes {
		for _, found := range charsetParameter.FindAllStringSubmatch(contentType, -1) {
			named, err := lookUpCharset(strings.ToLower(found[1] + found[2]))
			switch {
			case err != nil:
				return charset{}, err
			case named.legacy == nil:
			case declared.legacy != nil && declared != named:
				return charset{}, errCharset
			default:
				declared = named
			}
		}
	}
	return declared, nil
}

func lookUpCharset(label string) (charset, error) {
	switch label {
	case "", "utf-8", "ascii", "us-ascii", "binary":
		return charset{}, nil
	}
	if strings.HasPrefix(label, "utf-32") {
		return charset{}, errWideText
	}
	legacy, err := htmlindex.Get(label)
	if err != nil {
		return charset{}, errCharset
	}
	switch name, _ := htmlindex.Name(legacy); name {
	case "utf-8":
		return charset{}, nil
	case "utf-16be", "utf-16le":
		return charset{}, errWideText
	case "iso-2022-jp", "replacement":
		return charset{}, errCharset
	}
	return charset{legacy: legacy}, nil
}
