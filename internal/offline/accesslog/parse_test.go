package accesslog

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
)

var (
	wanted = &Wanted{Headers: []string{"User-Agent", "X-Key"}, ResponseHeaders: []string{"X-Cost"}, Fields: []string{"who"}}
	noon   = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
)

const (
	caddyFields = `"request":{"remote_ip":"10.0.0.1","remote_port":"1","client_ip":"192.0.2.1","proto":"HTTP/2.0","method":"POST","host":"example.com","uri":"/a?b=\u0026",` +
		`"headers":{"Accept":["\"}]\\"],"x-key":["1","2"]},"tls":{"version":772}},"user_id":"ann","duration":5e-1,"size":7,"status":429,` +
		`"resp_headers":{"X-Cost":["3"]},"rate_limit_zone":"z","rate_limit_wait":0.25,"who":null}`
	common   = `192.0.2.1 - ann [02/Jan/2027:13:00:00 +0100] "GET /a?b HTTP/1.1" 200 7`
	combined = common + ` "-" "a \"bot\" \x41"`
)

func caddyJSON(ts string) string {
	return `{"level":"error","ts":` + ts + `,"logger":"http.log.access.log0","msg":"handled request",` + caddyFields
}

func console(ts string) string {
	return ts + "\t\x1b[34mINFO\x1b[0m\thttp.log.access\thandled request\t{" + strings.ReplaceAll(caddyFields, `":`, `": `)
}

var caddyForms = []string{
	caddyJSON("1798891200.5"), caddyJSON("1.7988912005e+09"), caddyJSON("1798891200500"), caddyJSON("1798891200500000000"),
	caddyJSON(`"2027-01-02T13:00:00.5+01:00"`), caddyJSON(`"2027-01-02T12:00:00.500Z"`), caddyJSON(`"2027-01-02T13:00:00.500+0100"`), caddyJSON(`"2027/01/02 12:00:00.500"`),
	strings.NewReplacer("5e-1", `"500ms"`, "0.25", `"250ms"`).Replace(caddyJSON("1798891200.5")),
	strings.Replace(caddyJSON("1798891200.5"), "429", "200", 1), // a refusal of gRPC
	"caddy-1  | " + caddyJSON("1798891200.5"), "Jan 02 12:00:01 web caddy[7]: " + caddyJSON("1798891200.5"),
	console("2027/01/02 12:00:00.500"), console("1.7988912005e+09"), "\x1b[36mcaddy-1  | \x1b[0m" + console("2027/01/02 12:00:00.500"),
	"caddy-1  | 2027-01-02T12:00:09.000000000Z " + console("2027/01/02 12:00:00.500"),
}

func parse(t *testing.T, text string) (Line, Texts) {
	t.Helper()
	line, err := (&parser{wanted: wanted}).parse([]byte(text))
	if err != nil {
		t.Errorf("%q: %v", text, err)
	}
	var texts Texts
	line.Unpack(&texts)
	line.packed = ""
	return line, texts
}

func TestCaddysFormats(t *testing.T) {
	want := Line{
		Start: noon.UnixMicro(), Duration: time.Second / 2, Wait: time.Second / 4, Size: 7, Status: 429,
		Has: Headers | ResponseHeaders | Duration | Size | Connection | TLS | Host | Fraction,
	}
	wantTexts := Texts{
		Peer: "10.0.0.1", Client: "192.0.2.1", Method: "POST", Host: "example.com", Target: "/a?b=&", Proto: "HTTP/2.0", User: "ann", RefusedBy: "z",
		Headers: []Pair{{"X-Key", "1"}, {"X-Key", "2"}}, ResponseHeaders: []Pair{{"X-Cost", "3"}}, Fields: []Pair{{"who", ""}},
	}
	for _, text := range caddyForms {
		if line, texts := parse(t, text); line != want || !reflect.DeepEqual(texts, wantTexts) {
			t.Errorf("%q:\n%+v\n%+v", text, line, texts)
		}
	}
}

func TestCommonFormats(t *testing.T) {
	agent := []Pair{{"User-Agent", `a "bot" A`}}
	for text, differs := range map[string]func(*Texts){
		common:                                 func(*Texts) {},
		"\x1b[36mweb | \x1b[0m" + common:       func(*Texts) {},
		"Jan 02 12:00:01 web nginx: " + common: func(*Texts) {},
		combined + ` "-" 0.003`:                func(t *Texts) { t.Headers = agent },
		"example.com:443 " + combined:          func(t *Texts) { t.Host, t.Headers = "example.com:443", agent },
		common + ` "-" "cut of`:                func(t *Texts) { t.Headers = []Pair{{"User-Agent", "cut of"}} },

		strings.Replace(common, "ann", "Ann Lee", 1):           func(t *Texts) { t.User = "Ann Lee" },
		strings.Replace(common, "- ann", "ident -", 1):         func(t *Texts) { t.User = "" },
		strings.Replace(common, "192.0.2.1", "2001:db8::1", 1): func(t *Texts) { t.Peer = "2001:db8::1" },
		strings.Replace(common, " HTTP/1.1", "", 1):            func(t *Texts) { t.Proto = "" },
		strings.Replace(common, "/a?b", "/a|{b}", 1):           func(t *Texts) { t.Target = "/a|{b}" },
	} {
		want := Texts{Peer: "192.0.2.1", User: "ann", Method: "GET", Target: "/a?b", Proto: "HTTP/1.1"}
		differs(&want)
		if line, texts := parse(t, text); line.Start != noon.UnixMicro() || line.Status != 200 || line.Size != 7 || !reflect.DeepEqual(texts, want) {
			t.Errorf("%q:\n%+v\n%+v", text, line, texts)
		}
	}
}

var notRequests = map[string]error{
	`{"level":"info","ts":1798891200,"msg":"serving initial configuration"}`:         errOther,
	strings.Replace(caddyJSON("1798891200"), "http.log.access", "http.log.error", 1): errOther,
	"2027/01/02 12:00:00.500\tINFO\tserving initial configuration":                   errOther,
	strings.Replace(console("1798891200"), "http.log.access", "http.log.error", 1):   errOther,

	strings.TrimSuffix(caddyJSON("1798891200"), "}"):                 errJSON,
	caddyJSON("1798891200")[:200]:                                    errJSON,
	caddyJSON("12"):                                                  errNoTime,
	strings.Replace(caddyJSON("1798891200"), "5e-1", "500000000", 1): errDuration,
	strings.Replace(common, "GET /a?b HTTP/1.1", "-", 1):             errNoRequest,
	caddyJSON("1798891200") + caddyJSON("1798891201"):                errJSON,
	common + "\r" + common:                                           errReturn,
	common[:60]:                                                      errCutOff,
	"hello":                                                          errFormat,
	`{"a": 1}`:                                                       errFormat,
	"a\tb":                                                           errFormat,
}

func TestLinesThatAreNoRequests(t *testing.T) {
	for text, want := range notRequests {
		if _, err := (&parser{wanted: wanted}).parse([]byte(text)); err != want { //nolint:errorlint // none is wrapped
			t.Errorf("%q: %v, want %v", text, err, want)
		}
	}
}

// FuzzReader wants any input to end in requests that are in order, or in an error.
func FuzzReader(f *testing.F) {
	for text := range notRequests {
		f.Add([]byte(text + "\r\n" + combined))
	}
	for _, text := range caddyForms {
		f.Add([]byte(text + "\n\n" + common))
	}
	f.Add(gzipped(combined))
	f.Fuzz(func(t *testing.T, log []byte) {
		r, err := NewReader([]Source{{"log", bytes.NewReader(log)}}, &Wanted{AllHeaders: len(log)%2 == 0, Headers: wanted.Headers, Fields: wanted.Fields})
		if err != nil {
			return
		}
		var previous int64
		for _, line := range readAll(r) {
			var texts Texts
			if line.Unpack(&texts); line.Start < previous || texts.Method == "" || texts.Target == "" || line.Duration < 0 || line.Size < 0 {
				t.Errorf("%+v: %+v", line, texts)
			}
			previous = line.Start
		}
	})
}

// FuzzCursor wants of an object what encoding/json makes of it.
func FuzzCursor(f *testing.F) {
	f.Add([]byte(caddyJSON("1")))
	f.Add([]byte(` { "a" : [ 1 , { "b" : "\\\"]" } ] , "c" : -1e+3 , "d" : "\u00e9" } `))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, got := cursor{text: text}, map[string]string{}
		c.takes('{')
		for name, found := c.member(); found; name, found = c.member() {
			got[string(name)] = string(c.value())
		}
		var want map[string]json.RawMessage
		// The two differ in what they make of broken UTF-8, and the names that matter have no escapes.
		if json.Unmarshal(text, &want) != nil || want == nil || bytes.ContainsFunc(text, func(r rune) bool { return r > '~' }) || bytes.Contains(bytes.ToLower(text), []byte(`\ud`)) {
			return
		}
		for name := range got {
			if strings.Contains(name, `\`) {
				return
			}
		}
		for name, raw := range want {
			var value string
			if json.Unmarshal(raw, &value) != nil {
				value = string(raw)
			}
			if c.isBroken || got[name] != value {
				t.Errorf("%q is %q, want %q", name, got[name], value)
			}
		}
	})
}
