package field

import (
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/caddysluice/caddy-sluice/internal/key/fold"
)

// InQuery returns the distinct values of a query parameter, as fold.Token gives them.
func (f *Field) InQuery(r *http.Request) ([]string, error) {
	s := search{field: f}
	err := s.inQuery(r)
	return s.values, err
}

func (s *search) inQuery(r *http.Request) (err error) {
	query := r.URL.RawQuery
	if query == "" {
		return nil
	}
	// Django reads the query string in the body's charset, however odd that is.
	if s.charset, err = declaredCharset(r.Header["Content-Type"]); err != nil && !sameInAnyCharset(query, r.Header.Get("Content-Type")) {
		return err
	}
	return s.inForm(query, true)
}

// sameInAnyCharset reports whether no charset could make other ASCII of a query:
// UTF-16 and EBCDIC need other bytes for that, and the rest start with one of these signs.
func sameInAnyCharset(query, contentType string) bool {
	decoded, _ := unescape(query, '+')
	contentType = strings.ToLower(contentType)
	return fold.IsPlain(decoded) && !strings.ContainsAny(decoded, `+\~`) && !strings.Contains(contentType, "puny") && !strings.Contains(contentType, "idna")
}

// inForm reads URL-encoded pairs. url.ParseQuery will not do: it drops those with
// a semicolon or a bad escape, which other backends keep.
func (s *search) inForm(form string, inURL bool) error {
	if strings.Count(form, "&")+strings.Count(form, ";") >= maxFields {
		return errManyFields
	}
	p := pairReader{search: s, inURL: inURL, isUTF8: utf8.ValidString(form)}
	for pair := range strings.SplitSeq(form, "&") {
		if err := p.read(pair); err != nil {
			return err
		}
		if !strings.Contains(pair, ";") {
			continue
		}
		// A semicolon is common enough in a URL, and to some backends it ends a pair.
		for piece := range strings.SplitSeq(pair, ";") {
			if err := p.read(piece); err != nil {
				return err
			}
		}
	}
	return nil
}

type pairReader struct {
	*search
	inURL  bool
	isUTF8 bool // the whole form is
}

func (p pairReader) read(pair string) error {
	rawName, rawValue, _ := strings.Cut(pair, "=")
	if rawValue == "" {
		return nil
	}
	if len(rawName) > maxNameSize {
		// It may be a whole document that is only called a form, so its start must do.
		start, _ := unescape(rawName[:maxNameSize], ' ')
		return p.field.checkLongName(start)
	}
	name, _ := unescape(rawName, ' ')
	found, err := p.matches(name)
	if err != nil {
		return err
	}
	// To Express, the name goes on up to a later "]=".
	endsName := strings.Contains(rawValue, "=") && (strings.Contains(rawValue, "]=") || strings.Contains(rawValue, "%5D=") || strings.Contains(rawValue, "%5d="))
	if endsName && (found || p.field.starts(name)) {
		return errEscape
	}
	if !found {
		return nil
	}

	value, plain := unescape(rawValue, ' ')
	switch unescaped := !isASCII(rawValue); {
	case !plain:
		return errEscape
	case p.inURL && (unescaped || strings.Contains(rawValue, "#")):
		return errEscape // no URL has these, and each server mends it in its own way
	case p.inURL && !utf8.ValidString(value):
		return errNotUTF8
	case unescaped && p.charset != charmap.ISO8859_1 && (p.charset != nil || !p.isUTF8):
		return errEscape // one stray byte anywhere makes Django read the whole form as Latin-1
	}
	return p.addBytes(value, p.charset)
}

// unescape decodes %XX, and the %uXXXX of ASP.NET, and puts plus for each plus
// sign. The text is plain if all backends agree on it: beside a stray percent
// sign, some decode the other escapes and some do not.
func unescape(text string, plus byte) (decoded string, plain bool) {
	if strings.IndexByte(text, '%') < 0 && strings.IndexByte(text, '+') < 0 {
		return text, true
	}
	var escapes, strays, wide bool
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '+':
			out = append(out, plus)
		case b != '%':
			out = append(out, b)
		case isHex(text[i+1:], 2):
			out, i, escapes = append(out, hexDigit(text[i+1])<<4|hexDigit(text[i+2])), i+2, true
		case strings.HasPrefix(text[i+1:], "u") && isHex(text[i+2:], 4):
			code, _ := strconv.ParseUint(text[i+2:i+6], 16, 16)
			out, i, wide = utf8.AppendRune(out, rune(code)), i+5, true
		default:
			out, strays = append(out, b), true
		}
	}
	return string(out), !wide && (!escapes || !strays)
}

func isHex(text string, digits int) bool {
	for i := range digits {
		if i >= len(text) || hexDigit(text[i]) > 15 {
			return false
		}
	}
	return true
}

// hexDigit returns more than 15 for any other byte.
func hexDigit(b byte) byte {
	switch lower := b | 0x20; {
	case '0' <= b && b <= '9':
		return b - '0'
	case 'a' <= lower && lower <= 'f':
		return lower - 'a' + 10
	}
	return 16
}
