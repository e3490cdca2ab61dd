package llm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/jsonscan"
)

// A responseField is a count, by its index in counts, or one of these.
type responseField int

const (
	messageEnd responseField = -1 - iota
	textField
	choiceField
	doneField
	errorField
	responseModelField
)

// A count is one number of one API's usage.
type count struct {
	api                                  int
	isInput, isOutput, isCached, isTotal bool
}

var responseTree, counts = func() (tree *jsonscan.Tree[responseField], counts []count) {
	tree = new(jsonscan.Tree[responseField])
	// Without SSE, Gemini streams one array of messages.
	add := func(field responseField, paths string) {
		for path := range strings.FieldsSeq(paths) {
			tree.Add(path, field)
			tree.Add("[]."+path, field)
		}
	}
	add(messageEnd, ".")
	add(choiceField, "choices[].delta choices[].text choices[].message choices[].finish_reason choices[].logprobs")
	add(errorField, "error response.error")
	add(responseModelField, "model modelVersion message.model response.model")
	for i, a := range apis {
		add(textField, a.text)
		add(doneField, a.done)
		input, output, cached := strings.Fields(a.input), strings.Fields(a.output), strings.Fields(a.cached)
		names := slices.Concat(input, output, cached, strings.Fields(a.total))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			for holder := range strings.FieldsSeq(a.usage) {
				add(responseField(len(counts)), holder+"."+name)
			}
			counts = append(counts, count{
				api: i, isInput: slices.Contains(input, name), isOutput: slices.Contains(output, name),
				isCached: slices.Contains(cached, name), isTotal: name == a.total,
			})
		}
	}
	return tree, counts
}()

// A Response reads the usage in one as it passes, in constant memory.
type Response struct {
	// Model is the first that it names.
	Model string

	scanner *jsonscan.Scanner[responseField]
	// largest has the largest value of each of counts, since streams repeat running totals.
	largest []int64
	// message is the one that is being read, and unreported the text since the last that had an output count.
	message    message
	unreported text

	hasCounts, hasBadCount, hasError bool
}

type message struct {
	text                           text
	hasChoice, hasCount, hasOutput bool
}

// text is some that the model has generated. Each piece has a token at least.
type text struct{ pieces, bytes int64 }

func (t text) tokens() int64 { return max(t.pieces, tokensIn(t.bytes)) }

// NewResponse returns one that has read nothing.
func NewResponse() *Response {
	r := &Response{largest: make([]int64, len(counts))}
	r.scanner = jsonscan.New(responseTree, r.visit)
	return r
}

// Scan takes the next piece of a body that is JSON, or lines of it.
func (r *Response) Scan(p []byte) { r.scanner.Scan(p) }

func (r *Response) visit(field responseField, v *jsonscan.Value) {
	switch m := &r.message; field {
	case messageEnd:
		r.endMessage()
	case textField:
		if v.Kind == jsonscan.String && v.Size() > 0 {
			m.text = text{m.text.pieces + 1, m.text.bytes + v.Size()}
		}
	case choiceField:
		isEmpty := v.Is("null") || v.End-v.Start <= 2
		m.hasChoice = m.hasChoice || !isEmpty
	case doneField:
		r.hasCounts = r.hasCounts || v.Is("true")
	case errorField:
		r.hasError = r.hasError || !v.Is("null")
	case responseModelField:
		if r.Model == "" && v.Size() > 0 {
			r.Model = nameIn(v)
		}
	default:
		r.readCount(int(field), v)
	}
}

func (r *Response) readCount(i int, v *jsonscan.Value) {
	if v.Is("null") {
		return
	}
	n, ok := ParseCount(string(v.Head))
	r.largest[i] = max(r.largest[i], n)
	r.hasCounts, r.message.hasCount = true, true
	if !ok {
		r.hasBadCount = true
	}
	if counts[i].isOutput && n > 0 {
		r.message.hasOutput = true
	}
}

// endMessage keeps hasChoice and hasCount, by which Events decides whether to hide the message.
func (r *Response) endMessage() {
	m := &r.message
	r.unreported = text{r.unreported.pieces + m.text.pieces, r.unreported.bytes + m.text.bytes}
	if m.hasOutput {
		r.unreported = text{}
	}
	m.text, m.hasOutput = text{}, false
}

// reported is the usage by the API that explains the most of it, since some share names.
func (r *Response) reported() Tokens {
	byAPI, total := make([]Tokens, len(apis)), int64(0)
	for i, c := range counts {
		t, n := &byAPI[c.api], r.largest[i]
		if c.isInput {
			t.Input += n
		}
		if c.isOutput {
			t.Output += n
		}
		if c.isCached {
			t.Cached += n
		}
		if c.isTotal {
			total = max(total, n)
		}
	}
	t := slices.MaxFunc(byAPI, func(a, b Tokens) int {
		return cmp.Or(cmp.Compare(a.Total(), b.Total()), cmp.Compare(a.Cached, b.Cached))
	})
	if t.Total() == 0 {
		t.Input = total
	}
	t.Output += max(0, total-t.Total())
	return t
}

// An Ending is how a response has ended.
type Ending uint8

// Failed is by its status, and Cut by either side.
const (
	Completed Ending = iota
	Failed
	Cut
)

// Usage is what the response reports, with an estimate of what it leaves out. If isSure is
// false, the request may well have cost more.
func (r *Response) Usage(request *Request, ending Ending) (t Tokens, isSure bool) {
	r.endMessage()
	t, generated := r.reported(), r.unreported.tokens()
	hasReadInput := generated > 0 || request.embeds || ending == Cut && !request.isFree
	switch {
	case t.Total() > 0:
	case generated == 0 && (ending == Failed || r.hasError):
		return t, true
	case request.inBackground:
		return request.Estimate, false
	case hasReadInput:
		t.Input = request.input
	case !r.hasCounts:
		return t, request.isFree
	}
	t.Output += generated
	return t, !r.hasBadCount
}
