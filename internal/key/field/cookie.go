package field

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/caddysluice/caddy-sluice/internal/key/fold"
)

// Python's servers write and read these escapes inside a quoted cookie.
var cookieEscape = regexp.MustCompile(`\\([0-3][0-7]{2}|.)`)

// InCookies returns the distinct values of a cookie, as fold.Token gives them.
// Unlike net/http, it keeps those with bytes that other servers accept.
func (f *Field) InCookies(header http.Header) ([]string, error) {
	s := search{field: f}
	for _, line := range header["Cookie"] {
		for pair := range strings.SplitSeq(line, ";") {
			if err := s.inCookie(strings.Trim(pair, " \t")); err != nil {
				return nil, err
			}
		}
	}
	return s.values, nil
}

func (s *search) inCookie(pair string) error {
	name, value, _ := strings.Cut(pair, "=")
	found, err := s.matchesCookie(name)
	if err != nil {
		return err
	}

	// To some parsers a space or a comma starts another cookie.
	first := true
	for piece := range strings.FieldsFuncSeq(pair, func(r rune) bool { return r == ' ' || r == '\t' || r == ',' }) {
		pieceName, pieceValue, _ := strings.Cut(piece, "=")
		if !first && pieceName != "" && pieceValue != "" && len(piece) <= len(value) {
			if hidden, err := s.matchesCookie(pieceName); hidden || err != nil || found && !isQuoted(value) {
				return errCookie
			}
		}
		first = false
	}
	if !found {
		return nil
	}
	return s.addCookie(strings.Trim(value, " \t"))
}

func (s *search) matchesCookie(name string) (bool, error) {
	name, _ = unescape(name, ' ')
	return s.matches(name)
}

func (s *search) addCookie(value string) error {
	if strings.HasPrefix(strings.TrimLeftFunc(value, isBlank), `"`) && !isQuoted(value) {
		return errCookie
	}
	decoded, plain := unescape(unquote(value), '+')
	if !plain || !isASCII(value) && decoded != unquote(value) {
		return errEscape
	}
	if err := s.add(decoded); err != nil {
		return err
	}
	// To Rack a plus sign is a space, which a database then drops at the ends. The
	// shared spelling has plus signs, so that base64 needs no second key.
	readings := []string{strings.Trim(strings.ReplaceAll(fold.Token(decoded), " ", "+"), "+")}
	if isQuoted(value) && strings.Contains(value, `\`) {
		readings = append(readings, cookieEscape.ReplaceAllStringFunc(unquote(value), unescapeOctal))
	}
	if !isASCII(value) {
		readings = append(readings, decode(charmap.ISO8859_1, decoded)) // as Node and Python read any header
	}
	for _, reading := range readings {
		if err := s.add(reading); err != nil {
			return err
		}
	}
	return nil
}

func isQuoted(value string) bool {
	return len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"'
}

func unquote(value string) string {
	if isQuoted(value) {
		return value[1 : len(value)-1]
	}
	return value
}

func unescapeOctal(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil && len(escape) == len(`\000`) {
		return string([]byte{byte(code)})
	}
	return escape[1:]
}
