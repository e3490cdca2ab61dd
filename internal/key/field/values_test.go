package field

import (
	"net/http"
	"strings"
	"testing"
)

// reading is a request and its values, with a space between them.
type reading struct {
	name, field, contentType, body, want string
}

var formReadings = []reading{
	{"plain", "email", formType, "email=A%40b.c&password=x", "a@b.c"},
	{"no type", "email", "", "email=a", "a"},
	{"absent", "email", formType, "emails=a&xemail=b&email.verified=c&friend[email]=d", ""},
	{"empty", "email", formType, "email=&email&email=+", ""},
	{"repeated", "email", formType, "email=a&email=b&email=A", "a b"},
	{"most values", "email", formType, "email=a&email=b&email=c&email=d&email=a", "a b c d"},
	{"name in any case", "email", formType, "EMAIL=a&%65mail=b", "a b"},
	{"semicolon", "email", formType, "x=1;email=a;y=2&email=b;c", "a b;c b"},
	{"stray percent sign", "email", formType, "x=%zz%41&email=100%", "100%"},
	{"odd names of other fields", "email", formType, "a]b[=1&[x]y=2&email-2]=3&email+address=4&_email=on&email=a", "a"},
	{"odd name beside the field", "user.email", formType, "user[tags[]]=1&user[email]=a", "a"},
	{"ASP.NET's name", "email", formType, "%u0065mail=a", "a"},
	{"space around a name", "email", formType, "+email=a&email%09=b&email%C2%A0=c", "a b c"},
	{"Python's word for Latin-1", "email", formType + "; charset=latin-1", "email=a%A0%85", "a"},
	{"UTF-8 said to be Latin-1", "email", formType + "; charset=latin-1", "email=%C3%AD", "a i"},
	{"sharp s", "email", formType, "email=%C3%9F", "s ss"},
	{"one type twice", "email", formType + "\n" + formType, "email=a", "a"},
	{"arrays", "email", formType, "email[]=a&email[0]=b&email%5B12%5D[]=c", "a b c"},
	{"nested", "user.email", formType, "user[email]=a&user.email=b&user[0][email][]=c&email=x&user=y", "a b c"},
	{"a dot before the name", "email", formType, ".email=a", "a"},
	{"a name that goes on", "email", formType, "email.notify=on&email=a", "a"},
	{"Rocket's names", "email.*", formType, "email=a&email.x=b&.email.0.y=c&email[x]=d&emails.x=e", "a b c d"},
	{"Rocket's nested names", "user.email.*", formType, ".user.email.x=a&user.name.email=b", "a"},
	{"Spring's names", "user.email", formType, "!user.email=a&user['email']=b", "a b"},
	{"PHP's underscores", "user_id", formType, "user.id=a&user+id=b&user[id=c&user.id[]=d", "a b c d"},
	{"index in the field", "users.1.id", formType, "users[0][id]=a&users[1][id]=b", "b"},
	{"byte order mark", "email", formType, "\uFEFFemail=a", "a"},
	{"Latin-1", "email", formType + "; charset=ISO-8859-1", "email=%E9&email=a", "e a"},
	{"Latin-1 name", "é", formType + "; charset=latin1", "%E9=a", "a"},
	{"type in any case", "email", "Application/X-WWW-Form-Urlencoded ; charset=\"UTF-8\"", "email=a", "a"},
}

var jsonReadings = []reading{
	{"plain", "email", jsonType, `{"email":" \u0041@b.c "}`, "a@b.c"},
	{"suffix", "email", "application/vnd.api+json", `1 {"email":"a"}`, "a"},
	{"undeclared", "email", textType, " \r\n\t" + `{"email":"a"}`, "a"},
	{"undeclared array", "email", textType, `[ {"email":"a"}]`, "a"},
	{"byte order mark", "email", textType, "\uFEFF " + `{"email":"a"}`, "a"},
	{"duplicate keys", "email", jsonType, `{"email":"a","email":"b","EMAIL":"c","\u0065mail":"d"}`, "a b c d"},
	{"Go's folding", "sku", jsonType, `{"\u017f\u212au":"a"}`, "a"},
	{"field in capitals", "Email", jsonType, `{"email":"a"}`, "a"},
	{"array", "email", jsonType, `{"email":["a",["b"],null,[]]}`, "a b"},
	{"scalars", "id", jsonType, `{"id":[12345678901234567891,true,null,""]}`, "12345678901234567891 true"},
	{"spellings of a number", "id", jsonType, `{"id":[42.0,4.2e1,1e999]}`, "42.0 4.2e1 42 1e999"},
	{"nested", "user.email", jsonType, `{"user":{"email":"a"},"user":[{"email":"b"}],"user":"x","email":"y"}`, "a b"},
	{"dotted keys", "a.b.c", jsonType, `{"a.b.c":"1","a.b":{"c":"2"},"a":{"b.c":"3"},"a.b.c.d":"x"}`, "1 2 3"},
	{"index in the field", "users.1.id", jsonType, `{"users":[{"id":"a"},{"id":"b"}]}`, "b"},
	{"same name elsewhere", "email", jsonType, `{"friend":{"email":{}},"note":"email"}`, ""},
	{"values in a row", "email", jsonType, `{"email":"a"}{"email":"b"} 1 {"email":"c"}`, "a b c"},
	{"top-level array", "email", jsonType, `[{"email":"a"},"x",{"email":"b"}]`, "a b"},
	{"deepest", "email", jsonType, `{"email":` + nest(maxDepth-1, `"a"`) + `}`, "a"},
	{"Latin-1", "email", jsonType + "; charset=iso-8859-1", "{\"email\":\"\xE9\"}", "e"},
	{"Latin-1 key", "é", jsonType + "; charset=iso-8859-1", "{\"\xE9\":\"a\"}", "a"},
	{"also a form", "email", formType, `{"email":"a","x":"&email=b&"}`, "a b"},
}

var multipartReadings = []reading{
	{"plain", "email", multipartType, parts(part(`name="email"`, "A"), part(`name="x"`, "y")), "a"},
	{"no parts", "email", multipartType, parts(), ""},
	{"repeated", "email", multipartType, parts(part(`name=EMAIL`, "a"), part(`name="email[]"`, "b")), "a b"},
	{"nested", "user.email", multipartType, parts(part(`name="user[email]"`, "a"), part(`name=user.email`, "b")), "a b"},
	{".NET's upload", "email", multipartType, parts(part("name=email", "a"), part(`name=f; filename=a.txt; filename*=utf-8''a.txt`, "b")), "a"},
	{"Apache's part", "email", multipartType, parts(part("name=\"email\"\r\nContent-Type: text/plain; charset=UTF-8\r\nContent-Transfer-Encoding: 8bit", "a")), "a"},
	{"odd names of other parts", "email", multipartType, parts(
		part(`name="App\Form[x]"`, "1"), part(`name=""`, "2"), part(`name=items[0]`, "3"), part(`filename="12:30.png"; name="f"`, "4"),
		part(`name="g"; filename="a\"`, "5"), part(`name="h"; filename="Content-Disposition.txt"`, "6"), part("name=email", "a"),
	), "a"},
	{"odd file names", "email", multipartType, parts(part(`name="f"; filename="C:\a; b \"name\" é.txt"`, "x"), part(`name="g"; filename=""`, "")), ""},
	{"Rocket's names", "email.*", multipartType, parts(part(`name="email.x"`, "a"), part(`name=".email"`, "b")), "a b"},
	{"with a filename", "email", multipartType, parts(part(`name="email"; filename="f"`, "a")), "a"},
	{"part in Latin-1", "email", multipartType, parts(part("name=email\r\nContent-Type: text/plain; charset=latin1", "\xE9")), "e"},
	{"mixed", "email", `multipart/mixed; BOUNDARY="XyZ"; charset=utf-8`, parts(part("name=email", "a")), "a"},
}

var honestReadings = []reading{
	{"JSON sent as a form", "email", formType, `{"email":"a@b.c"}`, "a@b.c"},
	{"signs in a form's password", "email", formType, "email=a&password=x;y%zz%26email%3Db%", "a"},
	{"signs in a JSON password", "email", jsonType, `{"email":"a","password":"%;email=b&email=c"}`, "a"},
	{"signs in JSON sent as a form", "email", formType, `{"password":"x;y&z=%","email":"a+1@b.c"}`, "a+1@b.c"},
	{"empty JSON", "email", jsonType, "", ""},
	{"blank JSON", "email", jsonType, "\n", ""},
	{"empty multipart", "email", "multipart/form-data", "", ""},
	{"text", "email", textType, "email=a", ""},
	{"text with a brace", "email", textType, "{name}, welcome", ""},
	{"text with a bracket", "email", textType, "[info] email sent", ""},
	{"text in Shift JIS", "email", textType + "; charset=Shift_JIS", "\x82\xA0", ""},
	{"video", "email", "video/mp4; charset=binary", "\x00\x00\x00\x20ftypisom", ""},
	{"upload", "email", multipartType, parts(
		part("name=email", "a"),
		part("name=file; filename=\"email\"\r\nContent-Type: text/plain; charset=utf-16", "\xFF\xFE&email=b\n\nContent-Type: x\r\n\r\n"),
	), "a"},
	{"preamble and epilogue", "email", multipartType, "MIME follows.\r\n" + parts(part("name=email", "a")) + "Bye.", "a"},
	{"browser's boundary", "email", "multipart/form-data; boundary=--FormBoundary1", strings.ReplaceAll(parts(part("name=email", "a")), "XyZ", "--FormBoundary1"), "a"},
	{"Java's boundary", "email", "multipart/form-data;boundary=--=_Part_1", strings.ReplaceAll(parts(part("name=email", "a")), "XyZ", "--=_Part_1"), "a"},
}

var readings = map[string][]reading{
	"form": formReadings, "JSON": jsonReadings, "multipart": multipartReadings, "honest": honestReadings,
}

// refusals are all for the field "email".
var refusals = []struct {
	name, contentType, body string
	want                    error
}{
	{"five in a form", formType, "email=a&email=b&email=c&email=d&email=e", ErrTooManyValues},
	{"five in JSON", textType, `{"email":[1,2,3,4,5]}`, ErrTooManyValues},
	{"object in a form", formType, "email[$ne]=a", errObjectValue},
	{"object in JSON", jsonType, `{"email":{"$ne":"a"}}`, errObjectValue},
	{"object in an array", jsonType, `{"email":["a",{}]}`, errObjectValue},
	{"object in multipart", multipartType, parts(part(`name="email[x]"`, "a")), errObjectValue},

	{"text after a bracket", formType, "[email]x=ANY]=a", errName},
	{"multer's name within quotes", multipartType, parts(part(`x="a name=email "; name="b"`, "a")), errPartHeader},
	{"multer's name after the word", multipartType, parts(part(`filenamename="email"; name="b"`, "a")), errPartHeader},
	{"Rack's brackets", formType, "email]=a", errName},
	{"name cut at NUL", formType, "email%00x=a", errName},
	{"name that goes on", formType, "email%5B%5D=x]=a", errEscape},
	{"bad escape beside a good one", formType, "email=%61%zz", errEscape},
	{"ASP.NET's escape", formType, "email=%u0061", errEscape},
	{"raw Latin-1", formType, "email=a\xA0\x85", errEscape},
	{"raw Latin-1 elsewhere", formType, "email=\u00ED&x=\xFF", errEscape},
	{"undeclared Latin-1", formType, "email=a%A0", errNotUTF8},
	{"dot after a bracket", formType, "email[].x=a", errName},
	{"NUL in a value", formType, "email=a%00b", errNUL},
	{"two types", textType + "\n" + formType, "email=a", errContentType},
	{"joined types", textType + ", " + formType, "email=a", errContentType},
	{"half a surrogate pair", jsonType, `{"email":"\ud800xa"}`, errBrokenJSON},
	{"key cut at NUL", jsonType, `{"email\u0000x":"a"}`, errName},
	{"undeclared with a stray backslash", textType, `{"e\mail":"a"}`, errBrokenJSON},
	{"comment first", textType, `/**/{"email":"a"}`, errBrokenJSON},
	{"Shift JIS", jsonType + "; charset=shift_jis", "{\"x\":\"\x95\\\",\"email\":\"a\"}", errCharset},

	{"extended name", multipartType, parts(part(`name*=email`, "a")), errPartHeader},
	{"extended name in UTF-16", multipartType, parts(part(`name=x; name*=utf-16le''e%00m%00a%00i%00l%00`, "a")), errPartHeader},
	{"two names", multipartType, parts(part(`name=x; name=email`, "a")), errPartHeader},
	{"name in a file name", multipartType, parts(part(`name=x; filename="; name=email;"`, "a")), errPartHeader},
	{"single quotes", multipartType, parts(part(`name='email'`, "a")), errPartHeader},
	{"backslash in a name", multipartType, parts(part(`name="e\mail"`, "a")), errPartHeader},
	{"encoded word", multipartType, parts(part(`name="=?utf-8?q?=65mail?="`, "a")), errPartHeader},
	{"two dispositions", multipartType, parts(part("name=x\r\nContent-Disposition: form-data; name=email", "a")), errPartHeader},
	{"disposition in another header", multipartType, parts("X-" + part(`name="e\mail"`, "a")), errPartHeader},
	{"Content-ID", multipartType, parts("Content-ID: email\r\n\r\na"), errPartHeader},
	{"line feeds", multipartType, strings.ReplaceAll(parts(part("name=email", "a")), "\r", ""), errFraming},

	{"cut-off JSON", jsonType, `{"email":"a"`, errBrokenJSON},
	{"trailing comma", jsonType, `{"x":1,}`, errBrokenJSON},
	{"wrong closing", jsonType, `[1}`, errBrokenJSON},
	{"extra closing", jsonType, `{}}`, errBrokenJSON},
	{"trailing text", jsonType, `{"email":"a"} x`, errBrokenJSON},
	{"form declared as JSON", jsonType, "email=a", errBrokenJSON},
	{"undeclared with NaN", textType, `{"x":NaN,"EMAIL":"a"}`, errBrokenJSON},
	{"undeclared with an escape", textType, `{/**/"\u0065mail":"a"}`, errBrokenJSON},
	{"too deep", jsonType, `{"x":` + nest(maxDepth, "") + `}`, errTooDeep},
	{"undeclared and too deep", textType, `{"x":` + nest(maxDepth, "") + `,"email":"a"}`, errTooDeep},

	{"UTF-16 declared", jsonType + `; Charset="UTF-16"`, "{}", errWideText},
	{"UTF-32 declared second", jsonType + "; charset=utf-8; charset=utf-32le", "{}", errWideText},
	{"UTF-16LE mark", textType, "\xFF\xFE{\x00", errWideText},
	{"UTF-16BE mark", textType, "\xFE\xFF\x00{", errWideText},
	{"UTF-32BE mark", textType, "\x00\x00\xFE\xFF", errWideText},
	{"UTF-16LE", jsonType, "{\x00}\x00", errWideText},
	{"UTF-16BE", textType, "\x00\n\x00{", errWideText},
	{"UTF-32LE", formType, "{\x00\x00\x00}\x00\x00\x00", errWideText},
	{"UTF-32BE", "", "\x00\x00\x00{\x00\x00\x00}", errWideText},
	{"UTF-16 part", multipartType, parts(part("name=email\r\nContent-Type: text/plain; charset=utf-16le", "a\x00")), errWideText},
	{"UTF-7", jsonType + "; charset=utf-7", "{}", errCharset},
	{"EBCDIC", formType + "; charset=ibm037", "x", errCharset},
	{"ISO-2022-JP", formType + "; charset=iso-2022-jp", "x", errCharset},
	{"extended charset", formType + "; charset*=utf-8''utf-7", "x", errCharset},
	{"two charsets", formType + "; charset=latin1; charset=koi8-r", "x", errCharset},

	{"no boundary", "multipart/form-data", "email=a", errBoundary},
	{"two boundaries", multipartType + "; boundary=b", parts(), errBoundary},
	{"two boundaries in two headers", multipartType + "\nmultipart/form-data; boundary=b", parts(), errContentType},
	{"boundary in another parameter", "multipart/form-data; xboundary=b; boundary=XyZ", parts(), errBoundary},
	{"boundary in the boundary", `multipart/form-data; boundary="boundary=b"`, parts(), errBoundary},
	{"boundary that PHP skips", "multipart/form-data; BOUNDARY=boundary; x=b", parts(), errBoundary},
	{"not multipart", multipartType, "email=a", errFraming},
	{"cut-off field", multipartType, "--XyZ\r\n" + part("name=email", "a"), errFraming},
	{"cut-off other field", multipartType, "--XyZ\r\n" + part("name=x", "a"), errFraming},
	{"broken header", multipartType, parts("no colon\r\n\r\na"), errPartHeader},
	{"part after the end", multipartType, parts() + parts(part("name=email", "a")), errFraming},
	{"part in the preamble", multipartType, part("name=email", "a\r\n") + parts(), errFraming},
	{"part in the epilogue", multipartType, parts() + part("name=email", "a"), errFraming},
	{"boundary inside a line", multipartType, parts(part("name=x", "y--XyZ\r\n"+part("name=email", "a"))), errFraming},
	{"header after two line feeds", multipartType, parts("X: y\n\n" + part("name=email", "a")), errPartHeader},
	{"header after an empty one", multipartType, parts("\r\n" + part("name=email", "a")), errPartHeader},
	{"broken base64", multipartType, parts(part("name=email\r\nContent-Transfer-Encoding: base64", "Y!Q==")), errTransfer},
}

func nest(depth int, value string) string {
	return strings.Repeat("[", depth) + value + strings.Repeat("]", depth)
}

func TestValues(t *testing.T) {
	for group, tests := range readings {
		for _, tt := range tests {
			t.Run(group+"/"+tt.name, func(t *testing.T) {
				r := post(tt.contentType, tt.body)
				wantValues(t, r, tt.field, strings.Fields(tt.want)...)
			})
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, tt := range refusals {
		t.Run(tt.name, func(t *testing.T) {
			r := post(tt.contentType, tt.body)
			wantRefusal(t, r, tt.want)
		})
	}
}

func TestQueryStringCountsBesideTheBody(t *testing.T) {
	for query, want := range map[string]string{
		"email=A":         "a",
		"email=b":         "a b",
		"x=%;Email[]=%62": "a b",
	} {
		t.Run(query, func(t *testing.T) {
			r := post(jsonType, `{"email":"a"}`)
			r.URL.RawQuery = query
			wantValues(t, r, "email", strings.Fields(want)...)
		})
	}
}

func TestMaxValuesCoversQueryAndBodyTogether(t *testing.T) {
	r := post(formType, "email=a&email=b&email=c")
	r.URL.RawQuery = "email=d&email=e"
	wantRefusal(t, r, ErrTooManyValues)
}

func TestCharsetAppliesToTheQueryString(t *testing.T) {
	r := post(formType+"; charset=cp037", "")
	r.URL.RawQuery = "email=a%40b"
	wantValues(t, r, "email", "a@b")
	r.URL.RawQuery = "%85%94%81%89%93=%81"
	wantRefusal(t, r, errCharset)
}

func TestContentEncoding(t *testing.T) {
	r := post(formType, "email=a")
	r.Header.Add("Content-Encoding", "Identity")
	wantValues(t, r, "email", "a")
	r.Header.Add("Content-Encoding", "identity, gzip")
	wantRefusal(t, r, errCompressed)
}

func TestConnectionCannotHideTheType(t *testing.T) {
	r := post(textType, "email=a")
	r.Header.Add("Connection", "keep-alive, content-type")
	wantRefusal(t, r, errHopByHop)
}

func TestQueryParameters(t *testing.T) {
	for query, want := range map[string]string{
		"api_key=Abc":                   "Abc",
		"API_KEY=ANY&api.key=REAL":      "ANY REAL",
		"api+key=a&api[key=b&api[key]=": "a b",
		"api[key]=a&api_keys=b&x=%":     "",
		"api_key=%C3%89%E2%80%8Bb":      "Eb",
		"api_key=%E9":                   "refused",
		"api_key=é":                     "refused",
		"api_key=a#b":                   "refused",
		"[api_key]=a":                   "refused",
		"api_key[x]=a":                  "refused",
	} {
		r := post("", "")
		r.URL.RawQuery = query
		if got := outcome(Named("api_key").InQuery(r)); got != want {
			t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}
}

func TestCookies(t *testing.T) {
	for line, want := range map[string]string{
		`x=1; sess_id=Abc`:                    "Abc",
		`SESS_ID=ANY; sess.id=REAL`:           "ANY REAL",
		`sess_id="%61+b=="; sess_id.sig=x`:    "a+b==",
		`sess%5Fid=a++`:                       "a++ a",
		`sess_id="\141"`:                      `\141 a`,
		`sess_id=John Smith; x={"a":1, b=2}"`: "John Smith John+Smith",
		`sess_id=í`:                           "i A",
		`sess_id = a`:                         "a",
		`x=1, sess_id=a`:                      "refused",
		`sess_id=a x=1`:                       "refused",
		`sess_id="a;b"`:                       "refused",
		`sess_id[x]=a`:                        "refused",
	} {
		if got := outcome(Named("sess_id").InCookies(http.Header{"Cookie": {line}})); got != want {
			t.Errorf("%s gives %q, want %q", line, got, want)
		}
	}
}

func TestCredentials(t *testing.T) {
	for header, want := range map[string]string{
		"BASIC  YW5uOnB3ZB":           "basic YW5uOnB3ZA==",
		"Basic w6FubjpwdwE=":          "basic YW5uOnB3AQ==", // the user loses its accent, and the password nothing
		"Bearer\t1|aB.c":              "bearer 1|aB.c",
		`Digest username="a", nc=1`:   `digest username="a", nc=1`,
		`Media Device="Jörg"`:         `media Device="Jörg"`,
		"sk-Raw":                      "sk-Raw",
		"Basic YW5u!*OnB3ZA==":        "refused",
		"Basic YW5u OnB3ZA==":         "refused",
		"Basic YW5uOnB3ZA==junk":      "refused",
		"Basic\xA0YW5uOnB3ZA==":       "refused",
		"Bearer REAL junk":            "refused",
		"Bearer REAL,junk":            "refused",
		"Token junk, xBearer REAL123": "refused",
	} {
		if got := outcome(Credentials([]string{header})); got != want {
			t.Errorf("%s gives %q, want %q", header, got, want)
		}
	}
}

func outcome(values []string, err error) string {
	if err != nil {
		return "refused"
	}
	return strings.Join(values, " ")
}
