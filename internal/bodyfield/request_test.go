package bodyfield

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

const (
	formType      = "application/x-www-form-urlencoded"
	jsonType      = "application/json"
	textType      = "text/plain"
	multipartType = "multipart/form-data; boundary=XyZ"
)

// post builds a request with one Content-Type header for each line of
// contentTypes.
func post(contentTypes, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	for contentType := range strings.Lines(contentTypes) {
		r.Header.Add("Content-Type", strings.TrimSuffix(contentType, "\n"))
	}
	return r
}

func parts(each ...string) string {
	var body strings.Builder
	for _, part := range each {
		body.WriteString("--XyZ\r\n" + part + "\r\n")
	}
	return body.String() + "--XyZ--\r\n"
}

// part takes all of the header that follows "form-data; ".
func part(header, content string) string {
	return "Content-Disposition: form-data; " + header + "\r\n\r\n" + content
}

func mustRead(tb testing.TB, r *http.Request) *Body {
	tb.Helper()
	body, err := Read(r)
	if err != nil {
		tb.Fatalf("Read: %v", err)
	}
	return body
}

func wantValues(t *testing.T, r *http.Request, field string, want ...string) {
	t.Helper()
	got, err := mustRead(t, r).Values(field)
	if err != nil {
		t.Fatalf("refused: %v", err)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("values = %q, want %q", got, want)
	}
}

func wantRefusal(t *testing.T, r *http.Request, want error) {
	t.Helper()
	if got, err := mustRead(t, r).Values("email"); !errors.Is(err, want) {
		t.Errorf("got %q, %v; want the error %q", got, err, want)
	}
}

func wantBody(t *testing.T, r *http.Request, want string) {
	t.Helper()
	if got, err := io.ReadAll(r.Body); err != nil || string(got) != want {
		t.Errorf("next handler got %.80q, %v; want %.80q", got, err, want)
	}
}
