package reading

import (
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestOtherPaths(t *testing.T) {
	for sent, want := range map[string]string{
		"/a/b.c/":            "",
		"//a/%62/.hidden":    "",
		"/a%2Fb":             "/a%2Fb",
		"/a/../b":            "/a/%2E%2E/b",
		"/a/%2e%2e/b":        "/a/%2E%2E/b",
		"/a;x=1/b;y":         "/a/b",
		"/a%3Bx":             "",
		"/a/..;/b":           "/b /a/%2E%2E/b",
		`/a\b`:               "/a/b",
		"/x/../a/b%2F..%2Fc": "/a/b%2F..%2Fc /x/%2E%2E/a/b/%2E%2E/c /x/%2E%2E/a/b%2F..%2Fc",
	} {
		u, err := url.ParseRequestURI(sent)
		if err != nil {
			t.Fatal(err)
		}
		if got := OtherPaths(u); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s gives %q, want %q", sent, got, want)
		}
	}
}
