package bodyfield

import (
	"errors"
	"runtime"
	"strings"
	"testing"
)

// hostileBody is one unit, repeated between a prefix and a suffix.
type hostileBody struct {
	name, contentType    string
	prefix, unit, suffix string
	wantErr              error
}

var hostileBodies = []hostileBody{
	{"ampersands", formType, "", "&", "", nil},
	{"semicolons", formType, "", ";", "", nil},
	{"bad escapes", formType, "email=", "%", "", nil},
	{"brackets in a name", formType, "email", "[]", "=a", nil},
	{"duplicate pairs", formType, "", "email=a&", "", nil},
	{"one long value", formType, "email=", "A", "", nil},
	{"combining marks", formType, "email=a", "\u0301\u0323", "", errLongValue},
	{"characters that expand", formType, "email=", "\uFDFA", "", errLongValue},
	{"open arrays", jsonType, "", "[", "", errTooDeep},
	{"white space", jsonType, "{", " ", "}", nil},
	{"duplicate keys", jsonType, "{", `"email":"a",`, `"x":0}`, nil},
	{"long array", jsonType, `{"x":[`, "0,", "0]}", nil},
	{"many documents", jsonType, "", "{}", "", nil},
	{"tiny parts", multipartType, "", "--XyZ\r\n\r\n\r\n", "--XyZ--", nil},
	{"duplicate parts", multipartType, "", "--XyZ\r\n" + part("name=email", "a\r\n"), "--XyZ--", nil},
	{"many names", multipartType, "--XyZ\r\nContent-Disposition: form-data", ";name=email", "\r\n\r\na\r\n--XyZ--", nil},
}

func (h hostileBody) ofSize(size int) string {
	return h.prefix + strings.Repeat(h.unit, (size-len(h.prefix)-len(h.suffix))/len(h.unit)) + h.suffix
}

func (h hostileBody) bytesAllocated(t *testing.T, size int) uint64 {
	t.Helper()
	r := post(h.contentType, h.ofSize(size))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := mustRead(t, r).Values("email")
	runtime.ReadMemStats(&after)
	if !errors.Is(err, h.wantErr) {
		t.Fatalf("error = %v, want %v", err, h.wantErr)
	}
	return after.TotalAlloc - before.TotalAlloc
}

func TestMemoryIsLinearInHostileBodies(t *testing.T) {
	for _, h := range hostileBodies {
		t.Run(h.name, func(t *testing.T) {
			small, large := h.bytesAllocated(t, MaxSize/16), h.bytesAllocated(t, MaxSize)
			// Linear growth is 16-fold, and quadratic 256-fold.
			if large > 48*small {
				t.Errorf("allocated %d bytes, and %d for a sixteenth of the body", large, small)
			}
		})
	}
}

func BenchmarkLogin(b *testing.B) {
	body := mustRead(b, post(jsonType, `{"email":"someone@example.com","password":"correct horse"}`))
	for b.Loop() {
		if _, err := body.Values("email"); err != nil {
			b.Fatal(err)
		}
	}
}
