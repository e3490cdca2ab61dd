package bodyfield

import (
	"regexp"
	"strings"
)

// formats is everything that a request's Content-Type headers say its body is.
type formats struct {
	form     bool
	json     bool
	boundary string // empty unless multipart
}

// boundaryParameter leaves out the characters on which parsers disagree, and
// takes the unquoted equals signs that Java clients send and package mime
// rejects.
var boundaryParameter = regexp.MustCompile(`(?i);\s*boundary=(?:"([^"\\;,]+)"|([^"\\;,\s]+))\s*(?:;|$)`)

func declaredFormats(contentTypes []string) (formats, error) {
	// Rack reads a body without a type as a form.
	declared := formats{form: len(contentTypes) == 0}
	for _, contentType := range contentTypes {
		isMultipart := false
		// Proxies join repeated headers with commas.
		for item := range strings.SplitSeq(contentType, ",") {
			switch mediaType := mediaTypeOf(item); {
			case mediaType == "", strings.HasPrefix(mediaType, "application/x-www-form-urlencoded"):
				declared.form = true
			case isJSONType(mediaType):
				declared.json = true
			case strings.HasPrefix(mediaType, "multipart/"):
				isMultipart = true
			}
		}
		if !isMultipart {
			continue
		}
		boundary, ok := boundaryOf(contentType)
		if !ok || declared.boundary != "" && declared.boundary != boundary {
			return formats{}, errBoundary
		}
		declared.boundary = boundary
	}
	return declared, nil
}

// mediaTypeOf ends the type at white space too, as PHP does.
func mediaTypeOf(contentType string) string {
	contentType = strings.TrimSpace(contentType)
	if end := strings.IndexAny(contentType, "; \t"); end >= 0 {
		contentType = contentType[:end]
	}
	return strings.ToLower(contentType)
}

func isJSONType(mediaType string) bool {
	switch mediaType {
	case "application/json", "application/jsonrequest", "text/json", "text/x-json":
		return true
	}
	return strings.HasSuffix(mediaType, "+json")
}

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
	return boundary, !wordElsewhere && !parameterInValue && !valueOutranksName
}
