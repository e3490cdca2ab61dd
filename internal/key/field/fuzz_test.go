package field

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/caddysluice/caddy-sluice/internal/key/fold"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

// FuzzValues checks that a Go backend cannot see an account that Values missed.
func FuzzValues(f *testing.F) {
	for _, tests := range readings {
		for _, tt := range tests {
			f.Add(tt.contentType, "", tt.body)
		}
	}
	for _, tt := range refusals {
		f.Add(tt.contentType, "", tt.body)
	}
	f.Add(formType, "email=a&user.email=b;c", "email=d")

	f.Fuzz(func(t *testing.T, contentType, query, sent string) {
		request := func() *http.Request {
			r := post(contentType, sent)
			r.URL.RawQuery = query
			return r
		}
		for field, fromJSON := range seenInJSON(sent) {
			r := request()
			values, err := inBody(r, field)

			var refusal *rejection.Error
			if errors.As(err, &refusal) {
				continue
			}
			if err != nil || len(values) > MaxValues {
				t.Fatalf("%s: got %q, %v", field, values, err)
			}
			for _, seen := range slices.Concat(fromJSON, seenInForms(request(), field), seenInParts(request(), field)) {
				if want := fold.Account(seen); want != "" && utf8.ValidString(seen) && !strings.Contains(seen, "\uFFFD") && !slices.Contains(values, want) {
					t.Errorf("%s: Go sees %q, which is not among %q", field, want, values)
				}
			}
		}
	})
}

// seenInJSON decodes as a careless backend does, which ignores Content-Type and
// errors. It returns the values by field.
func seenInJSON(body string) map[string][]string {
	var login struct {
		Email string
		User  struct{ Email string }
	}
	var flat map[string]string
	var nested map[string]map[string]string
	_ = json.NewDecoder(strings.NewReader(body)).Decode(&login)
	_ = json.NewDecoder(strings.NewReader(body)).Decode(&flat)
	_ = json.NewDecoder(strings.NewReader(body)).Decode(&nested)
	return map[string][]string{
		"email":      {login.Email, flat["email"]},
		"user.email": {login.User.Email, flat["user.email"], nested["user"]["email"]},
	}
}

func seenInForms(r *http.Request, field string) []string {
	first := r.FormValue(field)
	return slices.Concat([]string{first}, r.Form[field], r.PostForm[field])
}

func seenInParts(r *http.Request, field string) []string {
	reader, err := r.MultipartReader()
	if err != nil {
		return nil
	}
	var seen []string
	for {
		next, err := reader.NextPart()
		if err != nil {
			return seen
		}
		if next.FormName() == field {
			content, _ := io.ReadAll(next)
			seen = append(seen, string(content))
		}
	}
}
