package field

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// InBody returns the distinct values of a field in r's body, which has been read
// already, as fold.Account gives them. It looks in the query string too, which
// many backends merge with the body.
func (f *Field) InBody(r *http.Request, body []byte) ([]string, error) {
	s := search{field: f, accounts: true}
	err := s.inQuery(r)
	if err == nil && len(body) > 0 {
		err = s.inBody(r.Header, body)
	}
	return s.values, err
}

func (s *search) inBody(header http.Header, body []byte) error {
	contentType, err := plainContentType(header)
	switch {
	case err != nil:
		return err
	case isCompressed(header):
		return errCompressed
	case isWideText(body):
		return errWideText
	}
	if s.charset, err = declaredCharset(header["Content-Type"]); err != nil {
		return err
	}

	// Many backends decode JSON without a look at the type, and curl -d calls it a form.
	whole := strings.ToLower(contentType)
	mediaType, _, _ := strings.Cut(whole, ";")
	if err := s.inJSON(body, strings.Contains(mediaType, "json")); err != nil {
		return err
	}
	// Rack reads a body without a type as a form.
	if mediaType == "" || strings.Contains(whole, "urlencoded") {
		if err := s.inForm(string(body), false); err != nil {
			return err
		}
	}
	if strings.Contains(whole, "multipart/") {
		return s.inMultipart(string(body), contentType)
	}
	return nil
}

// plainContentType returns the one that the backend will see, or "" for none.
func plainContentType(header http.Header) (string, error) {
	for _, name := range []string{"Content-Type", "Content-Encoding"} {
		if httpguts.HeaderValuesContainsToken(header["Connection"], name) {
			return "", errHopByHop
		}
	}
	contentType := header.Get("Content-Type")
	mediaType, _, _ := strings.Cut(contentType, ";")
	odd := strings.ContainsFunc(strings.TrimSpace(mediaType), func(r rune) bool { return r != '/' && !httpguts.IsTokenRune(r) })
	if odd || slices.ContainsFunc(header["Content-Type"], func(line string) bool { return line != contentType }) {
		return "", errContentType
	}
	return contentType, nil
}
