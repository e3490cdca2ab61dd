package llm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/jsonscan"
)

const (
	// MaxBody is the size of the largest request that is read, in bytes.
	MaxBody = 32 << 20
	// defaultOutput stands for a cap that a request does not give, and mediaTokens for a picture.
	defaultOutput, mediaTokens = 1024, 1000
	// A request with more models or numbers than these is taken for the dearest and the longest.
	maxModels, maxNumbers = 4, 64
	// maxOptions caps the stream_options whose other members are kept.
	maxOptions = 4 << 10
)

// A Request is what one asks for. It keeps nothing of the body.
type Request struct {
	// Estimate is what to reserve: about the input, and the most output.
	Estimate Tokens
	// UsageEdit, if set, makes the backend report the usage that the client has not asked for.
	UsageEdit *Edit
	// Ambiguous is set if stream_options is repeated, so that no edit is sure to take effect.
	Ambiguous bool
	// Unbounded is set if it runs in the background, where no usage is seen, and has no output cap.
	Unbounded bool

	// models are all that a backend could take it to name.
	models []string
	// input is the estimate for a response that reports none.
	input int64
	// isFree is set if an answer without usage or text has cost nothing, and embeds if it has cost the input.
	isFree, embeds bool
	inBackground   bool
}

// An Edit puts Text in the place of a body's bytes from Start to End.
type Edit struct {
	Start, End int64
	Text       []byte
}

type requestField uint8

const (
	wholeRequest requestField = iota
	modelField
	capField
	choicesField
	mediaField
	streamField
	backgroundField
	optionsField
	includeUsageField
)

var requestTree = func() *jsonscan.Tree[requestField] {
	tree := new(jsonscan.Tree[requestField])
	add := func(field requestField, paths string) {
		for path := range strings.FieldsSeq(paths) {
			tree.Add(path, field)
		}
	}
	add(wholeRequest, ".")
	add(modelField, "model")
	add(streamField, "stream")
	add(optionsField, "stream_options")
	add(includeUsageField, "stream_options.include_usage")
	for _, a := range apis {
		add(capField, a.caps)
		add(choicesField, a.choices)
		add(mediaField, a.media)
		add(backgroundField, a.background)
	}
	return tree
}()

// Gemini names its model in the URL.
var modelInPath = regexp.MustCompile(`/models/([^/:]{1,256}):\w+/?$`)

// ReadRequest takes the URL's path, and a body of some size, or -1 for one that is not known. A
// body that is no JSON object, or is nil because it was not read, gets the default estimate.
func ReadRequest(urlPath string, size int64, body []byte) *Request {
	r := &Request{Estimate: Tokens{Output: defaultOutput}, input: tokensIn(max(size, int64(len(body))))}
	at := endpointOf(urlPath)
	r.isFree = size == 0
	r.embeds = at.is(func(a *api) string { return a.embeds })
	if match := modelInPath.FindStringSubmatch(urlPath); match != nil {
		r.models = append(r.models, match[1])
	}
	if at.is(func(a *api) string { return a.free }) {
		r.isFree, r.Estimate = true, Tokens{Input: 1} // it is still measured, in case the backend routes it otherwise
		return r
	}
	if !bytes.HasPrefix(bytes.TrimLeft(body, "\uFEFF \t\r\n"), []byte("{")) {
		return r
	}

	found := requestFields{models: r.models, choices: 1}
	jsonscan.New(requestTree, found.visit).Scan(body)
	if found.whole.End == 0 {
		return r
	}
	r.models = found.models
	r.input = tokensIn(found.whole.End-found.mediaSize) + found.media*mediaTokens
	output := float64(cmp.Or(found.cap, defaultOutput)) * float64(found.choices)
	r.Estimate = Tokens{Input: r.input, Output: int64(min(output, algorithms.MaxEvents))}
	r.inBackground = found.inBackground
	r.Unbounded = found.inBackground && found.cap == 0
	if found.streams && at.is(func(a *api) string { return a.silent }) {
		r.Ambiguous = found.timesOptions > 1
		if !r.Ambiguous {
			r.UsageEdit = found.usageEdit(body)
		}
	}
	return r
}

// requestFields takes the worst of a field that is repeated, since backends differ in which they read.
type requestFields struct {
	whole, options                           jsonscan.Value
	numbers, timesOptions, timesIncludeUsage int
	models                                   []string
	cap, choices, media, mediaSize           int64
	streams, inBackground                    bool
}

func (f *requestFields) visit(field requestField, v *jsonscan.Value) {
	if f.whole.End != 0 {
		return // a backend reads one document
	}
	switch field {
	case wholeRequest:
		f.whole = *v
	case modelField:
		if len(f.models) < maxModels {
			f.models = append(f.models, nameIn(v))
		} else {
			f.models[0] = "" // it matches no price, and so costs the highest
		}
	case capField, choicesField:
		f.readNumber(field, v)
	case mediaField:
		if v.Kind == jsonscan.String {
			f.media++
			f.mediaSize += v.Size()
		}
	case streamField:
		f.streams = f.streams || mayBeTrue(v)
	case backgroundField:
		f.inBackground = f.inBackground || v.Is("true") // of a picture, it is a colour
	case optionsField:
		f.options = *v
		f.timesOptions++
	case includeUsageField:
		f.timesIncludeUsage++
	}
}

func (f *requestFields) readNumber(field requestField, v *jsonscan.Value) {
	f.numbers++
	switch {
	case f.numbers > maxNumbers:
		f.cap = algorithms.MaxEvents
	case field == choicesField:
		f.choices = max(f.choices, positiveIn(v))
	case !v.Is("null"):
		f.cap = max(f.cap, cmp.Or(positiveIn(v), defaultOutput))
	}
}

// mayBeTrue is for the backends that take "yes" for true.
func mayBeTrue(v *jsonscan.Value) bool {
	return !slices.Contains([]string{"false", "null", "0", ""}, string(v.Head))
}

// positiveIn returns 0 for anything else. Some backends take a number in quotes.
func positiveIn(v *jsonscan.Value) int64 {
	if x, _ := strconv.ParseFloat(strings.TrimSpace(string(v.Head)), 64); x > 0 {
		return int64(min(x, algorithms.MaxEvents))
	}
	return 0
}

// nameIn returns "", which matches no price, for what is not a whole string.
func nameIn(v *jsonscan.Value) (name string) {
	if v.Kind == jsonscan.String && v.Size() <= jsonscan.MaxHead {
		_ = json.Unmarshal([]byte(`"`+string(v.Head)+`"`), &name) // it stays empty
	}
	return name
}

// usageEdit returns nil if every backend would find that the client has asked for usage.
func (f *requestFields) usageEdit(body []byte) *Edit {
	const key, option = `"stream_options"`, "include_usage"
	if f.timesOptions == 0 {
		return &Edit{f.whole.Start + 1, f.whole.Start + 1, []byte(key + `:{"` + option + `":true},`)}
	}
	var given map[string]json.RawMessage
	if f.options.End-f.options.Start <= maxOptions {
		_ = json.Unmarshal(body[f.options.Start:f.options.End], &given) // what is no object is replaced
	}
	isSpeltPlainly := bytes.HasPrefix(body[f.options.Member:], []byte(key))
	if string(given[option]) == "true" && f.timesIncludeUsage == 1 && isSpeltPlainly {
		return nil
	}
	options := map[string]json.RawMessage{option: json.RawMessage("true")}
	for name, value := range given {
		if !strings.EqualFold(name, option) {
			options[name] = value
		}
	}
	text, _ := json.Marshal(options) // its values have been parsed
	return &Edit{f.options.Member, f.options.End, append([]byte(key+":"), text...)}
}
