// Package spelling maps the ways of writing one thing in a request to one text,
// so that no spelling earns a fresh allowance.
package spelling

import (
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// Credentials cleans an Authorization header. The scheme has no letter case, and
// any white space may follow it.
func Credentials(header string) string {
	words := strings.Fields(header)
	if len(words) > 1 {
		words[0] = strings.ToLower(words[0])
	}
	// Base64 has several spellings of its last character.
	if len(words) == 2 && words[0] == "basic" {
		if login, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(words[1], "=")); err == nil {
			words[1] = base64.StdEncoding.EncodeToString(login)
		}
	}
	return strings.Join(words, " ")
}

// Cookies returns the values of all cookies of that name, in any letter case.
// Unlike net/http, it keeps those with bytes that other servers accept.
func Cookies(h http.Header, name string) (values []string) {
	for _, line := range h["Cookie"] {
		for pair := range strings.SplitSeq(line, ";") {
			if given, value, _ := strings.Cut(pair, "="); strings.EqualFold(strings.TrimSpace(given), name) {
				values = append(values, value)
			}
		}
	}
	return values
}

// Cookie undoes the quotes and percent escapes that most backends undo.
func Cookie(value string) string {
	value = strings.Trim(strings.TrimSpace(value), `"`)
	if decoded, err := url.PathUnescape(value); err == nil {
		return decoded
	}
	return value
}

// Host cleans a host, with or without a port.
func Host(text string) string {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return strings.ToLower(strings.Trim(text, "[]. "))
	}
	if port = strings.TrimLeft(port, "0"); port == "" || port == "80" || port == "443" {
		return Host(host)
	}
	return net.JoinHostPort(Host(host), port)
}

// HostLabel counts from the right, as Caddy does.
func HostLabel(hostPort string, index int) string {
	if host, _, err := net.SplitHostPort(hostPort); err == nil {
		hostPort = host
	}
	labels := strings.Split(Host(hostPort), ".")
	if index >= len(labels) {
		return ""
	}
	return labels[len(labels)-1-index]
}

// Path lowers the case, resolves dots, and drops repeated and trailing slashes.
func Path(text string) string {
	if !strings.HasPrefix(text, "/") {
		text = "/" + text
	}
	return path.Clean(strings.ToLower(text))
}

// query has one order and one way of escaping, and no pair that cannot be read.
func query(u *url.URL) string {
	return u.Query().Encode()
}

func uri(u *url.URL) string { return strings.TrimSuffix(Path(u.Path)+"?"+query(u), "?") }

// URLPart returns the cleaned form of a Caddy placeholder such as uri.path.dir,
// or nil if part is none.
func URLPart(part string) func(*url.URL) string {
	ofPath := func(pick func(string) string) func(*url.URL) string {
		return func(u *url.URL) string { return pick(Path(u.Path)) }
	}
	file := func(p string) string { return p[strings.LastIndexByte(p, '/')+1:] }

	switch strings.TrimSuffix(part, "_escaped") {
	case "uri":
		return uri
	case "uri.query", "uri.prefixed_query":
		return query
	case "uri.path":
		return func(u *url.URL) string { return Path(u.Path) }
	case "uri.path.dir":
		return ofPath(func(p string) string { return strings.TrimSuffix(p, file(p)) })
	case "uri.path.file":
		return ofPath(file)
	case "uri.path.file.base":
		return ofPath(func(p string) string { return strings.TrimSuffix(file(p), path.Ext(p)) })
	case "uri.path.file.ext":
		return ofPath(path.Ext)
	}
	index, err := strconv.Atoi(strings.TrimPrefix(part, "uri.path."))
	if err != nil {
		return nil
	}
	return ofPath(func(p string) string {
		for range min(index+1, len(p)) {
			_, p, _ = strings.Cut(p, "/")
		}
		segment, _, _ := strings.Cut(p, "/")
		return segment
	})
}
