package field

import (
	"errors"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/key/fold"
)

// hostileBody is one unit, repeated between a prefix and a suffix.
type hostileBody struct {
	name, contentType    string
	prefix, unit, suffix string
	wantErr              error
}

var hostileBodies = []hostileBody{
	{"ampersands", formType, "", "&", "", errManyFields},
	{"semicolons", formType, "", ";", "", errManyFields},
	{"most fields", formType, "", "%65mail" + strings.Repeat("[0000000000]", 8) + "=%61&", "", nil},
	{"bad escapes", formType, "email=", "%", "", nil},
	{"escaped name", formType, "", "%C2%A0", "=a", errName},
	{"invisible names", formType, "", strings.Repeat("\u200B", 600) + "x=a&", "", nil},
	{"brackets in a name", formType, "email", "[]", "=a", errName},
	{"one long value", formType, "email=", "A", "", nil},
	{"one long value in pieces", formType, "email=", "A\x01", ";", errLongValue},
	{"combining marks", formType, "email=a", "\u0301\u0323", "", errLongValue},
	{"characters that expand", formType + "; charset=latin-1", "email=" + strings.Repeat("\uFDFA", 600) + "&x=", "a", "", nil},
	{"open arrays", jsonType, "", "[", "", errTooDeep},
	{"zeros", jsonType, "[", "0,", "0]", nil},
	{"zeros in the field", jsonType, `{"email":[`, "0,", "0]}", errManyValues},
	{"white space", jsonType, "{", " ", "}", nil},
	{"duplicate keys", jsonType, "{", `"email":"a",`, `"x":0}`, errManyValues},
	{"short keys", jsonType, "{", `"":0,`, `"x":0}`, errManyValues},
	{"escaped keys", jsonType, "{", `"\n":0,`, `"x":0}`, errManyValues},
	{"long array", jsonType, `{"x":[`, "0,", "0]}", nil},
	{"empty arrays", jsonType, `{"x":[`, "[],", "0]}", nil},
	{"long number", jsonType, `{"email":1.`, "1", "}", nil},
	{"many documents", jsonType, "", "{}", "", errManyValues},
	{"broken and undeclared", formType, "[{},", "0,", "", nil},
	{"broken, with backslashes", textType, `{"a":"`, `\n`, "", nil},
	{"tiny parts", multipartType, "", "--XyZ\r\n\r\n\r\n", "--XyZ--", errManyFields},
	{"duplicate parts", multipartType, "", "--XyZ\r\n" + part(`name=email; filename="`+strings.Repeat(";", 50)+`"`, "a\r\n"), "--XyZ--", nil},
	{"many headers", multipartType, "", "--XyZ\r\n" + strings.Repeat("a:\r\n", 900) + part("name=x", "a\r\n"), "--XyZ--", nil},
	{"many charsets", multipartType, "", "--XyZ\r\n" + part("name=email\r\nContent-Type: "+strings.Repeat("charset=;", 420), "a\r\n"), "--XyZ--", errCharset},
}

const largestBody = 1 << 20

func (h hostileBody) request() (*http.Request, []byte) {
	body := h.prefix + strings.Repeat(h.unit, (largestBody-len(h.prefix)-len(h.suffix))/len(h.unit)) + h.suffix
	return post(h.contentType, ""), []byte(body)
}

func TestHostileBodiesBuildNoValues(t *testing.T) {
	fold.Token("é") // loads its table
	for _, h := range hostileBodies {
		r, body := h.request()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Named("email").InBody(r, body)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, h.wantErr) || allocated > 8*largestBody {
			t.Errorf("%s: %d bytes allocated, and the error %v; want %v", h.name, allocated, err, h.wantErr)
		}
	}
}

func BenchmarkBody(b *testing.B) {
	email := Named("email")
	run := func(name string, r *http.Request, body []byte) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = email.InBody(r, body)
			}
		})
	}
	run("login", post(jsonType, ""), []byte(`{"email":"someone@example.com","password":"correct horse"}`))
	for _, h := range hostileBodies {
		r, body := h.request()
		run(h.name, r, body)
	}
}
