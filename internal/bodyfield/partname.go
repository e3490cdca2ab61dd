package bodyfield

import (
	"mime"
	"net/textproto"
	"strings"
)

// partNames returns each name that a backend might give a multipart part.
func partNames(header textproto.MIMEHeader) []string {
	var names []string
	for key, values := range header {
		for _, value := range values {
			// Rack finds the word anywhere in the header.
			if strings.Contains(strings.ToLower(key+value), "content-disposition") {
				names = appendDispositionNames(names, value)
			}
		}
	}
	if len(names) == 0 {
		// Rack's last resort.
		return header.Values("Content-Id")
	}
	return names
}

func appendDispositionNames(names []string, disposition string) []string {
	if _, parameters, err := mime.ParseMediaType(disposition); err == nil && parameters["name"] != "" {
		names = append(names, parameters["name"])
	}

	// Other parsers take a repeated or badly quoted name where Go takes none, a
	// plain name where Go takes name*, and even one inside a quoted filename.
	for parameter := range strings.SplitSeq(disposition, ";") {
		key, value, _ := strings.Cut(parameter, "=")
		switch strings.ToLower(strings.TrimSpace(key)) {
		case "name":
			names = append(names, looseName(value))
		case "name*":
			_, language, _ := strings.Cut(value, "'")
			_, escaped, _ := strings.Cut(language, "'")
			names = append(names, unescape(looseName(escaped)))
		}
	}
	return names
}

// looseName takes a name from the start of a parameter's value, and ignores
// what follows it.
func looseName(value string) string {
	value = strings.TrimLeft(value, " \t=")
	terminators := " \t,\"()<>@:/?="
	if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
		terminators, value = value[:1], value[1:]
	}
	if end := strings.IndexAny(value, terminators); end >= 0 {
		value = value[:end]
	}
	value = strings.ReplaceAll(value, `\`, "")

	// Java's parsers decode the encoded words of mail headers.
	if decoded, err := new(mime.WordDecoder).DecodeHeader(value); err == nil {
		return decoded
	}
	return value
}
