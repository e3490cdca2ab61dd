//go:build parsers

package parsers_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"
)

const (
	formType = "application/x-www-form-urlencoded"
	jsonType = "application/json"
)

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// mostly picks the first choice two times in three.
func (g generator) mostly(usual string, others ...string) string {
	if g.IntN(3) > 0 {
		return usual
	}
	return g.pick(others...)
}

func (g generator) target() (path, source string, names []string) {
	path = g.pick(slices.Sorted(maps.Keys(keys))...)
	segments := strings.Split(path, "/")
	return path, segments[1], segments[2:]
}

func formName(names []string) string {
	if len(names) == 2 {
		return names[0] + "[" + names[1] + "]"
	}
	return names[0]
}

func jsonObject(names []string, value string) string {
	for _, name := range slices.Backward(names) {
		value = fmt.Sprintf(`{"%s":%s}`, name, value)
	}
	return value
}

// ordinary returns what a browser or an HTTP library could send.
func (g generator) ordinary(account string) request {
	path, source, names := g.target()
	r := request{path: path}
	password := g.pick("hunter2", "a&email=b;c", `100% "sure"\`, "pässwörd ☃", "x]=y#z", "+ \r\n")
	fields := url.Values{
		"password": {password}, "tags[]": {"a", "b", "c", "d", "e", "f"}, "profile[address][city]": {"Köln"}, "items[0].name": {"x"},
		"email_confirmation": {"other@example.com"}, "user[name]": {"Ann"}, "ctl00$Main$Go": {""}, "utf8": {"✓"},
	}
	switch source {
	case "basic":
		r.headers = []string{"Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(account+":"+g.pick("pw", "a:b?>~")))}
		return r
	case "cookie":
		r.headers = []string{`Cookie: _ga=GA1.2.3; prefs={"a":1,"b":"c d"}; sess_id=` + account + `; sess_id.sig=a+b/c==; note=100%; flag`}
		return r
	case "query":
		fields.Set(names[0], account)
		r.query = fields.Encode() + g.pick("", "&q=a;b", "&filter[a][]=1", "&flag")
		return r
	}

	switch g.IntN(4) {
	case 0:
		quoted, _ := json.Marshal(password)
		r.body = strings.TrimSuffix(jsonObject(names, `"`+account+`"`), "}") + `, "password": ` + string(quoted) + `, "tags": [1, [2.5e3], {"email": {}}], "x": null}` + g.pick("", "\n")
		r.headers = []string{"Content-Type: " + jsonType + g.pick("", "; charset=utf-8", ";charset=UTF-8")}
	case 1:
		fields.Set(formName(names), account)
		r.body, r.headers = fields.Encode(), []string{"Content-Type: " + formType + g.pick("", "; charset=UTF-8")}
	case 2:
		// Express takes no form in Latin-1, so the query string says who it is too.
		r.query = url.Values{formName(names): {account}}.Encode()
		r.body = r.query + "&name=J%F6rg&raw=\xE9"
		r.headers = []string{"Content-Type: " + formType + "; charset=" + g.pick("latin-1", "ISO-8859-1", "windows-1252")}
	default:
		fields.Set(formName(names), account)
		r.body, r.headers = g.upload(fields)
	}
	return r
}

func (g generator) upload(fields url.Values) (body string, headers []string) {
	var out bytes.Buffer
	w := multipart.NewWriter(&out)
	_ = w.SetBoundary(g.pick("----WebKitFormBoundary7MA4YWxkTrZu0gW", "------------------------d74496d66958873e", "----=_Part_0_1.2"))
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		for _, value := range fields[name] {
			_ = w.WriteField(name, value)
		}
	}
	file, _ := w.CreateFormFile("file", g.pick("a.txt", "résumé; final.pdf", `say "hi".txt`, "email", ""))
	_, _ = io.WriteString(file, "--\r\nContent-Disposition: form-data; name=\"email\"\r\n\r\n&email=x")
	_, _ = io.CopyN(file, rand.NewChaCha8([32]byte{byte(g.Int())}), g.Int64N(100_000))
	_ = w.Close()
	return out.String(), []string{"Content-Type: " + w.FormDataContentType()}
}

// noise is what parsers are known to treat in ways of their own.
var noise = []string{
	"[", "]", "[]", "[0]", "[x]", "]=", "=", "=ANY]", ".", "_", "+", " ", ";", "&", ",", "#", "%", "%00", "%20", "%09", "%0A", "%5B", "%5D", "%2E",
	"%A0", "%85", "%FF", "%C2%A0", "%E2%80%8B", "%CC%81", "%u0020", "\xA0", "\x85", "\xA0\x85", "\u00A0", "\u00ED", "\t", "\x00", "\r\n", "\n", "\x1F",
	`"`, "'", `\`, `\040`, `\u0000`, `\ud800`, "*", "!", "!*", ":", "x", "-", "/**/",
}

// mangle makes up to that many small changes, more of them at the ends.
func (g generator) mangle(text string, most int) string {
	for range g.IntN(most + 1) {
		at := []int{0, len(text), g.IntN(len(text) + 1)}[g.IntN(3)]
		switch kind := g.IntN(8); {
		case kind < 5 || at == len(text):
			text = text[:at] + g.pick(noise...) + text[at:]
		case kind == 5:
			text = text[:at] + fmt.Sprintf("%%%02X", text[at]) + text[at+1:]
		case kind == 6:
			text = text[:at] + strings.ToUpper(text[at:at+1]) + text[at+1:]
		default:
			text = text[:at] + text[at+1:]
		}
	}
	return text
}

func (g generator) oddName(names []string) string {
	plain := formName(names)
	return g.mangle(g.mostly(plain,
		"["+strings.Join(names, "][")+"]", strings.Join(names, "."), url.QueryEscape(plain), plain+"[]", "["+plain+"]x=ANY]",
		"["+names[0]+"]x=y["+names[len(names)-1]+"]",
		strings.Replace(plain, "_", g.pick(".", " ", "+", "["), 1),
	), 2)
}

// oddPairs may add a decoy under the plain name.
func (g generator) oddPairs(names []string, account, separator string) string {
	pairs := []string{g.oddName(names) + "=" + g.mangle(account, 2), g.mostly("x=1", formName(names)+"=decoy", "x=\xFF", `x="`, "x")}
	g.Shuffle(len(pairs), func(i, j int) { pairs[i], pairs[j] = pairs[j], pairs[i] })
	return strings.Join(pairs, separator)
}

// odd returns a request in which some backend may find the account.
func (g generator) odd(account string) request {
	path, source, names := g.target()
	r := request{path: path}
	charset := g.mostly("", "; charset=latin-1", "; charset=utf-8", "; charset=utf-16", "; charset=utf-7", "; charset=cp037", "; charset=shift_jis")
	inLine := strings.NewReplacer("\r", "", "\n", "", "\x00", "", "\x1F", "")
	switch kind := g.IntN(6); {
	case source == "basic":
		login := base64.StdEncoding.EncodeToString([]byte(g.mangle(account, 1) + ":pw"))
		r.headers = []string{"Authorization: " + inLine.Replace(g.mostly("Basic ", "basic  ", "BASIC\t", "Basic")+g.mangle(login, 1))}
	case source == "cookie":
		account = g.mostly(account, `"`+account+`"`, `"\166`+account[1:]+`"`)
		r.headers = []string{"Cookie: " + inLine.Replace(g.oddPairs(names, account, g.mostly("; ", ";", ", ", " ")))}
	case source == "query" || kind == 0:
		r.query = strings.NewReplacer(" ", "+", "\t", "%09").Replace(inLine.Replace(g.oddPairs(names, account, g.mostly("&", ";"))))
		r.headers = []string{"Content-Type: text/plain" + charset}
	case kind <= 2:
		r.body = g.oddPairs(names, account, g.mostly("&", ";"))
		r.headers = g.oddType(formType + charset)
	case kind == 3:
		mangled := slices.Clone(names)
		mangled[0] = g.mangle(mangled[0], 1)
		r.body = g.mangle(jsonObject(mangled, `"`+g.mangle(account, 1)+`"`), 1)
		r.headers = g.oddType(jsonType + charset)
	default:
		r.body = g.oddParts(names, account)
		r.headers = g.oddType("multipart/form-data; " + inLine.Replace(g.mostly("boundary=XyZ", `boundary="XyZ"`, g.mangle("boundary=XyZ", 2))) + charset)
	}
	return r
}

func (g generator) oddType(plain string) []string {
	return strings.Split(g.mostly("Content-Type: "+plain,
		"X: y", "Content-Type: text/plain", "Content-Type: text/plain\nConnection: Content-Type", "Content-Type: text/plain\nContent-Type: "+plain,
		"Content-Type: "+plain+", text/plain", "Content-Type: "+strings.ToUpper(plain),
	), "\n")
}

func (g generator) oddParts(names []string, account string) string {
	name := g.mostly(formName(names), g.oddName(names))
	wide := strings.Join(strings.Split(name, ""), "%00") + "%00"
	disposition := "Content-Disposition: form-data; " + g.mostly(`name="`+name+`"`,
		"name="+name, "name*="+name, "name*=utf-8''"+name, "name=x; name*=utf-16le''"+wide, `name*0="`+name[:1]+`"; name*1="`+name[1:]+`"`,
		`name="x"; name="`+name+`"`, `name="x"; filename="; name=`+name+`;"`, `name="`+name+`"; filename=""`, "x=y\r\nContent-ID: "+name, `name='`+name+`'`,
	)
	content := g.mostly("\r\n\r\n"+g.mangle(account, 1),
		"\r\nContent-Transfer-Encoding: base64\r\n\r\n"+base64.StdEncoding.EncodeToString([]byte(account)),
		"\r\nContent-Type: text/plain; charset=latin-1\r\n\r\n"+account+"\xA0",
		"\r\nContent-Type: text/plain; charset=utf-16le\r\n\r\n"+strings.Join(strings.Split(account, ""), "\x00")+"\x00", "\n\n"+account,
	)
	body := "--XyZ\r\n" + g.mostly(disposition, g.mangle(disposition, 2)) + content + "\r\n--XyZ--\r\n"
	return g.mostly(body, g.mangle(body, 2), "--XyZ--\r\n"+body, strings.TrimPrefix(body, "--XyZ\r\n"))
}
