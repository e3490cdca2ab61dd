package bodyfield

import (
	"net/http"
	"slices"
)

// MaxValues is how many distinct values a request may give for one field.
const MaxValues = 4

// maxUnicodeSize caps the text that is normalised for one field, which is by far
// the slowest step: one character can expand to eighteen.
const maxUnicodeSize = 32 << 10

// Values returns the distinct normalised, non-empty values that any backend
// might read for field (dots for nesting), from the query string and from the
// body. It uses the request's URL and headers as they are now. Errors are
// *Error.
func (b *Body) Values(field string) ([]string, error) {
	header, query := b.request.Header, b.request.URL.RawQuery
	if len(b.raw) == 0 && query == "" {
		return nil, nil
	}

	// Django decodes the query string with the body's charset, so that matters
	// even without a body.
	declared, err := declaredCharset(header.Values("Content-Type"))
	if err != nil {
		return nil, err
	}
	s := search{field: parseField(field), charset: declared}
	if err := s.inQuery(query); err != nil {
		return nil, err
	}
	if err := s.inBody(b.raw, header); err != nil {
		return nil, err
	}
	return s.values, nil
}

// search collects the values of one field over all readings of a request.
type search struct {
	field   fieldPath
	charset charset
	values  []string

	unicodeSize int
}

func (s *search) inBody(body []byte, header http.Header) error {
	switch {
	case len(body) == 0:
		return nil
	case isCompressed(header):
		return errCompressed
	case isWideText(body):
		return errWideText
	}

	declared, err := declaredFormats(header.Values("Content-Type"))
	if err != nil {
		return err
	}
	if err := s.inJSON(body, declared.json); err != nil {
		return err
	}
	if declared.form {
		if err := s.inForm(string(body)); err != nil {
			return err
		}
	}
	if declared.boundary != "" {
		return s.inMultipart(body, declared.boundary)
	}
	return nil
}

// addBytes adds a value as UTF-8 and in each of the given charsets, since some
// backends obey a declared charset and others ignore it.
func (s *search) addBytes(value string, charsets ...charset) error {
	for _, declared := range charsets {
		if decoded, differs := declared.decode(value); differs {
			if err := s.add(decoded); err != nil {
				return err
			}
		}
	}
	return s.add(value)
}

func (s *search) add(value string) error {
	if !isASCII(value) {
		if s.unicodeSize += len(value); s.unicodeSize > maxUnicodeSize {
			return errLongValue
		}
	}
	value = Normalize(value)
	if value == "" || slices.Contains(s.values, value) {
		return nil
	}
	if len(s.values) == MaxValues {
		return errTooManyValues
	}
	s.values = append(s.values, value)
	return nil
}
