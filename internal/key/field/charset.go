package field

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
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

// charsetParameter also matches in headers that package mime rejects, as other
// parsers do. It captures the charset* forms whole, so that they are unknown.
var charsetParameter = regexp.MustCompile(`charset(?:\s*=[\s"']*([^"';,\s]*)|(\*))`)

// declaredCharset returns nil for UTF-8. It refuses the charsets in which ASCII
// bytes can spell other text, such as UTF-7 and EBCDIC, by refusing all that it
// does not know.
func declaredCharset(contentTypes []string) (declared encoding.Encoding, err error) {
	for _, contentType := range contentTypes {
		contentType = strings.ToLower(contentType)
		if times := strings.Count(contentType, "charset"); times == 0 {
			continue
		} else if times > 2 {
			return nil, errCharset
		}
		for _, found := range charsetParameter.FindAllStringSubmatch(contentType, -1) {
			named, err := lookUpCharset(found[1] + found[2])
			switch {
			case err != nil:
				return nil, err
			case named == nil:
			case declared != nil && declared != named:
				return nil, errCharset
			default:
				declared = named
			}
		}
	}
	return declared, nil
}

var withoutHyphens = strings.NewReplacer("-", "", "_", "")

func lookUpCharset(label string) (encoding.Encoding, error) {
	switch short := withoutHyphens.Replace(label); {
	case slices.Contains([]string{"", "utf8", "utf8mb4", "ascii", "usascii", "binary"}, short):
		return nil, nil
	case short == "latin1":
		label = short
	case strings.HasPrefix(short, "utf32"):
		return nil, errWideText
	}
	named, err := htmlindex.Get(label)
	if err != nil {
		return nil, errCharset
	}
	switch name, _ := htmlindex.Name(named); {
	case name == "utf-8":
		return nil, nil
	case strings.HasPrefix(name, "utf-16"):
		return nil, errWideText
	case name == "iso-2022-jp" || name == "replacement":
		return nil, errCharset
	case name == "windows-1252" && !strings.Contains(label, "1252"):
		return charmap.ISO8859_1, nil // browsers take one for the other, but backends do not
	}
	return named, nil
}

func decode(charset encoding.Encoding, text string) string {
	decoded, _ := charset.NewDecoder().String(text) // it replaces what it cannot read
	return decoded
}
