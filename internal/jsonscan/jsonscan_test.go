package jsonscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var paths = []string{"a", "b.sk", "b.c[]", "b.c[].a", "[].a"}

// visits scans a text in pieces of a size, and lists each path with what stands there.
func visits(t *testing.T, text []byte, size int) (found []string) {
	tree := new(Tree[string])
	for _, path := range paths {
		tree.Add(path, path)
	}
	scanner := New(tree, func(path string, v *Value) {
		raw := text[v.Start:v.End]
		if v.Kind == String {
			raw = raw[1 : 1+v.Size()]
		}
		if v.Kind <= String && !bytes.Equal(v.Head, raw[:min(len(raw), MaxHead)]) {
			t.Errorf("the head of %q is %q", raw, v.Head)
		}
		found = append(found, fmt.Sprintf("%s=%s", path, text[v.Start:v.End]))
	})
	for piece := range slices.Chunk(text, size) {
		scanner.Scan(piece)
	}
	return found
}

var samples = map[string]string{
	`{"a":1,"x":{"a":2},"b":{"a":3,"sk":"four"}}`:     `a=1 b.sk="four"`,
	`{ "b" : { "c" : [ 1e3 , {"a":null} , [5] ] } }`:  `b.c[]=1e3 b.c[].a=null b.c[]={"a":null} b.c[]=[5]`,
	`{"x":"\"a\":1,\\","a":"\\\"","y":["]}\\"]}`:      `a="\\\""`,
	`{"A":1,"\u0061":2,"b":{"ſK":3},"aa":4,"":5}`:     `a=1 a=2 b.sk=3`,
	"data: {\"a\":1}\n\n\"data: [DONE]\n{\"a\":[2]}":  `a=1 a=[2]`,
	`[{"a":1},"a",{"a":{}}]`:                          `[].a=1 [].a={}`,
	`{"x":NaN,"a":-Infinity}`:                         `a=-Infinity`,
	`{"x":` + strings.Repeat("[", 5000) + `,"a":1}`:   ``,
	`{"a":"` + strings.Repeat("é", MaxHead) + `","a"`: `a="` + strings.Repeat("é", MaxHead) + `"`,
}

func TestFindsWholePathsHoweverTheTextIsCut(t *testing.T) {
	for text, want := range samples {
		for size := 1; size <= min(len(text), 100); size++ {
			if got := strings.Join(visits(t, []byte(text), size), " "); got != want {
				t.Fatalf("%.80s in pieces of %d: got %s, want %s", text, size, got, want)
			}
		}
	}
}

// decoded finds the same with the standard library, in a text that is valid.
func decoded(raw json.RawMessage, path string) (found []string) {
	if isOnTheWay := slices.ContainsFunc(paths, func(p string) bool { return strings.HasPrefix(p, path) }); !isOnTheWay {
		return nil
	}
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	opener, _ := d.Token()
	for (opener == json.Delim('{') || opener == json.Delim('[')) && d.More() {
		inner := path + "[]"
		if opener == json.Delim('{') {
			key, _ := d.Token()
			names := []string{"a", "b", "c", "sk", "other"}
			i := slices.IndexFunc(names, func(name string) bool { return name == "other" || strings.EqualFold(name, key.(string)) })
			inner = strings.TrimPrefix(path+"."+names[i], ".")
		}
		var value json.RawMessage
		_ = d.Decode(&value)
		found = append(found, decoded(value, inner)...)
	}
	if slices.Contains(paths, path) {
		found = append(found, path+"="+string(raw))
	}
	return found
}

func FuzzScanner(f *testing.F) {
	for text := range samples {
		f.Add([]byte(text), uint8(3))
	}
	f.Fuzz(func(t *testing.T, text []byte, size uint8) {
		whole := visits(t, text, len(text)+1)
		if cut := visits(t, text, int(size)+1); !slices.Equal(whole, cut) {
			t.Errorf("whole it has %q, and in pieces %q", whole, cut)
		}
		if !json.Valid(text) || bytes.HasPrefix(bytes.TrimSpace(text), []byte(`"`)) {
			return
		}
		if want := decoded(text, ""); !slices.Equal(whole, want) {
			t.Errorf("got %q, want %q", whole, want)
		}
	})
}
