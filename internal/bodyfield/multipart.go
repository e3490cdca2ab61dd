package bodyfield

import (
	"bytes"
	"encoding/base64"
	"io"
	"mime/multipart"
	"mime/quotedprintable"
	"slices"
	"strings"
)

func (s *search) inMultipart(body []byte, boundary string) error {
	reader := multipart.NewReader(bytes.NewReader(body), boundary)
	for parts := 0; ; parts++ {
		part, err := reader.NextRawPart()
		// Only the bare EOF is the end. A wrapped one is a missing boundary.
		if err == io.EOF {
			return checkFraming(body, boundary, parts)
		}
		if err != nil {
			return errBrokenMultipart
		}
		if err := s.inPart(part); err != nil {
			return err
		}
	}
}

func (s *search) inPart(part *multipart.Part) error {
	match := otherField
	for _, name := range partNames(part.Header) {
		match = max(match, s.matchName(name))
	}
	if match == otherField {
		return nil
	}
	if match == memberOfField {
		return errObjectValue
	}

	partCharset, err := declaredCharset(part.Header.Values("Content-Type"))
	if err != nil {
		return err
	}
	content, err := io.ReadAll(part)
	if err != nil {
		return errBrokenMultipart
	}
	readings, err := transferReadings(content, part.Header.Values("Content-Transfer-Encoding"))
	if err != nil {
		return err
	}
	for _, reading := range readings {
		if err := s.addBytes(string(reading), partCharset, s.charset); err != nil {
			return err
		}
	}
	return nil
}

// transferReadings returns content both raw and decoded: Go decodes only
// quoted-printable, Django only base64, and PHP neither.
func transferReadings(content []byte, encodings []string) ([][]byte, error) {
	declares := func(encoding string) bool {
		return slices.ContainsFunc(encodings, func(declared string) bool {
			return strings.Contains(strings.ToLower(declared), encoding)
		})
	}
	var decoders []io.Reader
	if declares("quoted-printable") {
		decoders = append(decoders, quotedprintable.NewReader(bytes.NewReader(content)))
	}
	if declares("base64") {
		unpadded := bytes.TrimRight(content, "= \t\r\n")
		decoders = append(decoders, base64.NewDecoder(base64.RawStdEncoding, bytes.NewReader(unpadded)))
	}

	readings := [][]byte{content}
	for _, decoder := range decoders {
		decoded, err := io.ReadAll(decoder)
		if err != nil {
			return nil, errTransferEncoding
		}
		readings = append(readings, decoded)
	}
	return readings, nil
}

// checkFraming refuses a body in which another parser could find a part that Go
// did not. Django splits at the boundary even in the middle of a line, and takes
// the text before the first and after the last for parts; PHP reads on after
// the last.
func checkFraming(body []byte, boundary string, parts int) error {
	delimiter := []byte("--" + boundary)
	if bytes.Count(body, delimiter) != parts+1 {
		return errBrokenMultipart
	}
	index := 0
	for section := range bytes.SplitSeq(body, delimiter) {
		isPart := 1 <= index && index <= parts
		if isPart && hasDisputedHeader(section) || !isPart && mentionsHeader(section) {
			return errBrokenMultipart
		}
		index++
	}
	return nil
}

func mentionsHeader(text []byte) bool {
	return bytes.Contains(bytes.ToLower(text), []byte("content-"))
}

// hasDisputedHeader reports whether parsers disagree on where a part's content
// starts: Go ends the header at the first empty line, and Django and Rack wait
// for two CRLFs.
func hasDisputedHeader(section []byte) bool {
	_, part, _ := bytes.Cut(section, []byte("\n"))
	header, _, found := bytes.Cut(part, []byte("\r\n\r\n"))
	if !found {
		return false
	}
	for line := range bytes.SplitSeq(header, []byte("\n")) {
		if len(line) == 0 || string(line) == "\r" {
			return mentionsHeader(header)
		}
	}
	return false
}
