package reading

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

var (
	parameters  = regexp.MustCompile(`;[^/]*`)
	backslashes = strings.NewReplacer(`%5C`, "/", `%5c`, "/")
)

// OtherPaths returns what backends may take u's path for, besides the decoded and
// cleaned one that Caddy matches. Nearly always there is none.
//
// Each choice is made by itself, since every mix of them is some backend's:
// whether a semicolon starts parameters (Tomcat), whether a backslash is a slash
// (IIS, Node's URL), whether %2F is one (Django), and whether dots are resolved
// (not by Express). A slash or dot that is only text stays escaped, so that no
// later cleaning touches it.
func OtherPaths(u *url.URL) []string {
	if u.RawPath == "" && isPlain(u.Path) {
		return nil
	}
	sent := withVariants([]string{u.EscapedPath()}, func(p string) string { return parameters.ReplaceAllString(p, "") })
	sent = withVariants(sent, backslashes.Replace)

	var paths []string
	for _, escaped := range sent {
		paths = append(paths, unescape(escaped), mapSegments(escaped, func(segment string) string {
			return strings.ReplaceAll(unescape(segment), "/", "%2F")
		}))
	}
	paths = withVariants(paths, func(p string) string { return mapSegments(p, escapeDots) })

	distinct := []string{caddyhttp.CleanPath(u.Path, true)}
	for _, p := range paths {
		if p = caddyhttp.CleanPath(p, true); !slices.Contains(distinct, p) {
			distinct = append(distinct, p)
		}
	}
	return distinct[1:]
}

// isPlain reports whether a path has no semicolon, backslash or segment that starts with a dot.
// It is one pass, since each handler asks it of each request.
func isPlain(path string) bool {
	for i := range len(path) {
		if b := path[i]; b == ';' || b == '\\' || b == '.' && i > 0 && path[i-1] == '/' {
			return false
		}
	}
	return true
}

func withVariants(paths []string, vary func(string) string) []string {
	for _, p := range paths {
		if variant := vary(p); !slices.Contains(paths, variant) {
			paths = append(paths, variant)
		}
	}
	return paths
}

func mapSegments(path string, change func(string) string) string {
	segments := strings.Split(path, "/")
	for i := range segments {
		segments[i] = change(segments[i])
	}
	return strings.Join(segments, "/")
}

func escapeDots(segment string) string {
	if segment == "." || segment == ".." {
		return strings.Repeat("%2E", len(segment))
	}
	return segment
}

func unescape(escaped string) string {
	text, _ := url.PathUnescape(escaped) // it comes from EscapedPath
	return text
}
