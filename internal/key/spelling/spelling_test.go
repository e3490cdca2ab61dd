package spelling_test

import (
	"net/url"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/key/spelling"
)

// oneTextEach wants every spelling to give the text that it is listed under.
func oneTextEach(t *testing.T, clean func(string) string, spellings map[string][]string) {
	t.Helper()
	for want, texts := range spellings {
		for _, text := range append(texts, want) {
			if got := clean(text); got != want {
				t.Errorf("%q gives %q, want %q", text, got, want)
			}
		}
	}
}

func TestHost(t *testing.T) {
	oneTextEach(t, spelling.Host, map[string][]string{
		"example.com":      {"EXAMPLE.com", "example.com.", "example.com:80", "example.com.:443", "example.com:0080", "example.com:"},
		"example.com:8080": {"Example.com.:08080"},
		"www.example.com":  nil,
		"2001:db8::1":      {"[2001:DB8::1]", "[2001:db8::1]:443"},
		"[::1]:81":         {"[::1]:081"},
	})
}

func TestHostLabel(t *testing.T) {
	for index, want := range []string{"com", "example", "acme", ""} {
		if got := spelling.HostLabel("Acme.Example.com.:8443", index); got != want {
			t.Errorf("label %d is %q, want %q", index, got, want)
		}
	}
}

func TestPath(t *testing.T) {
	oneTextEach(t, spelling.Path, map[string][]string{
		"/":    {"", "//", "/a/..", "/../.."},
		"/a/b": {"/A/B", "a/b", "/a//b/", "/a/./b", "/x/../a/b"},
		"/ab":  nil,
	})
}

func TestURLPart(t *testing.T) {
	u, err := url.ParseRequestURI("/Files//x/../%52eport.TAR.gz/?b=%32&a=1+1&bad=%zz")
	if err != nil {
		t.Fatal(err)
	}
	for part, want := range map[string]string{
		"uri": "/files/report.tar.gz?a=1+1&b=2", "uri_escaped": "/files/report.tar.gz?a=1+1&b=2",
		"uri.query": "a=1+1&b=2", "uri.prefixed_query": "a=1+1&b=2",
		"uri.path": "/files/report.tar.gz", "uri.path.dir": "/files/", "uri.path.file": "report.tar.gz",
		"uri.path.file.base": "report.tar", "uri.path.file.ext": ".gz",
		"uri.path.0": "files", "uri.path.1": "report.tar.gz", "uri.path.2": "", "uri.path.999999999": "",
	} {
		if got := spelling.URLPart(part)(u); got != want {
			t.Errorf("%s is %q, want %q", part, got, want)
		}
	}
	if spelling.URLPart("scheme") != nil {
		t.Error("the scheme was taken for a part of the path")
	}
}
