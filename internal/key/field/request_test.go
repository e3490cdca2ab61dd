package field

import (
	"bytes"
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

func inBody(r *http.Request, name string) ([]string, error) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	f, err := OfBody(name)
	if err != nil {
		return nil, err
	}
	return f.InBody(r, body)
}

func wantValues(t *testing.T, r *http.Request, name string, want ...string) {
	t.Helper()
	got, err := inBody(r, name)
	if err != nil {
		t.Fatalf("refused: %v", err)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("values = %q, want %q", got, want)
	}
}

func wantRefusal(t *testing.T, r *http.Request, want error) {
	t.Helper()
	if got, err := inBody(r, "email"); !errors.Is(err, want) {
		t.Errorf("got %q, %v; want the error %q", got, err, want)
	}
}
