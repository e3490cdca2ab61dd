package field

import (
	"regexp"
	"strings"
)

const crlf = "\r\n"

// boundaryParameter leaves out the characters on which parsers disagree, and
// takes the unquoted equals signs that Java clients send and package mime
// rejects.
var boundaryParameter = regexp.MustCompile(`(?i);\s*boundary=(?:"([^"\\;,]+)"|([^"\\;,\s]+))\s*(?:;|$)`)

// boundaryOf returns the boundary if every parser would find the same one. PHP
// and Rack search the header for the word, even inside other parameters.
func boundaryOf(contentType string) (boundary string, ok bool) {
	found := boundaryParameter.FindStringSubmatch(contentType)
	if found == nil {
		return "", false
	}
	parameter, boundary := found[0], found[1]+found[2]
	before, after, _ := strings.Cut(contentType, parameter)

	wordElsewhere := strings.Contains(strings.ToLower(before+after), "boundary")
	parameterInValue := strings.Contains(strings.ToLower(boundary), "boundary=")
	// PHP prefers the word in lower case, wherever it stands.
	valueOutranksName := strings.Contains(boundary, "boundary") && !strings.Contains(parameter, "boundary=")
	// Some parsers trim it, or take off angle brackets.
	padded := boundary != strings.Trim(boundary, " \t<>") || !isASCII(boundary) || len(boundary) > 200
	return boundary, !wordElsewhere && !parameterInValue && !valueOutranksName && !padded
}

// inMultipart splits at the boundary wherever it stands, as Django does, and then
// wants each piece to be what every other parser would see.
func (s *search) inMultipart(body, contentType string) error {
	boundary, ok := boundaryOf(contentType)
	if !ok {
		return errBoundary
	}
	delimiter := "--" + boundary
	if strings.Count(body, delimiter) > maxFields+1 {
		return errManyFields
	}
	sections := strings.Split(body, delimiter)
	preamble, last := sections[0], len(sections)-1
	epilogue, closed := strings.CutPrefix(sections[last], "--")
	if last == 0 || !closed || preamble != "" && !strings.HasSuffix(preamble, crlf) || strings.Contains(preamble+epilogue, ":") {
		return errFraming
	}

	for _, section := range sections[1:last] {
		header, content, found := strings.Cut(section, crlf+crlf)
		content, ended := strings.CutSuffix(content, crlf)
		if !found || !ended && content != "" || header != "" && !strings.HasPrefix(header, crlf) {
			return errFraming
		}
		p, err := readPartHeader(strings.TrimPrefix(header, crlf))
		if err == nil {
			err = s.inPart(&p, content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *search) inPart(p *partHeader, content string) error {
	if p.name == "" {
		// Backends may still find a name in it, Rack even in the other headers.
		if s.field.mayBeNamedIn(p.text) {
			return errPartHeader
		}
		return nil
	}
	name, _ := unescape(p.name, '+')
	if found, err := s.matches(name); !found {
		return err
	}
	if p.transferEncoded {
		return errTransfer
	}
	if p.contentType != "" {
		if s.typedParts++; s.typedParts > maxSpellings {
			return ErrTooManyValues
		}
		charset, err := declaredCharset([]string{p.contentType})
		if err != nil {
			return err
		}
		if charset != nil && s.charset != nil && charset != s.charset {
			return errCharset
		} else if charset != nil {
			return s.addBytes(content, charset)
		}
	}
	return s.addBytes(content, s.charset)
}
