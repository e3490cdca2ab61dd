// Package spelling maps the ways of writing one thing in a request to one text,
// so that no spelling earns a fresh allowance.
package spelling

import (
	"net"
	"net/url"
	"path"
	"strconv"
	"strings"
)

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
