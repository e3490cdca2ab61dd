package llm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/llmtest"
)

const chatPath = "/v1/chat/completions"

func request(path, body string) *Request { return ReadRequest(path, int64(len(body)), []byte(body)) }

func TestLargestOutputCapIsReserved(t *testing.T) {
	caps := map[string]int64{
		`{}`: 1024,
		`{"max_tokens":10,"max_completion_tokens":700}`:                    700,
		`{"max_tokens":700,"max_tokens":10}`:                               700,
		`{"MAX_TOKENS":"700","max_completion_tokens":null,"n_predict":10}`: 700,
		"\uFEFF {\"max\\u005ftokens\":7e2,\"temperature\":NaN}":            700,
		`{"max_tokens":100,"n":3}`:                                         300,
		`{"n":2}`:                                                          2048,
		`{"generation_config":{"max_output_tokens":9,"candidateCount":2}}`: 18,
		`{"options":{"num_predict":-1},"max_tokens":10}`:                   1024,
		`{"max_tokens":0,"n":-4}`:                                          1024,
		`{"tools":[{"max_tokens":5}]} {"max_tokens":5}`:                    1024,
		`{"max_tokens":1e999,"n":1e999}`:                                   algorithms.MaxEvents,
	}
	for _, format := range llmtest.Formats {
		if format.Generates {
			caps[fmt.Sprintf(format.Request, "m", 77)] = 77
		}
	}
	for body, want := range caps {
		if got := request(chatPath, body).Estimate.Output; got != want {
			t.Errorf("%s reserves %d, want %d", body, got, want)
		}
	}
}

func TestInputIsEstimatedBySizeButPicturesAreNot(t *testing.T) {
	long := strings.Repeat("abcd", 100_000)
	for body, want := range map[string]int64{
		`{"prompt":"` + long + `"}`:                                         100_004,
		`{"messages":[{"content":[{"image_url":{"url":"` + long + `"}}]}]}`: 1014,
		`{"tools":[{"image_url":{"url":"` + long + `"}}]}`:                  100_009,
		long:                 0,
		`{"prompt":"` + long: 0,
	} {
		if got := request(chatPath, body).Estimate; got != (Tokens{Input: want, Output: 1024}) {
			t.Errorf("%.50s: %+v, want an input of %d", body, got, want)
		}
	}
}

func TestEditAsksForUsageInAWayThatEveryBackendReads(t *testing.T) {
	const asks = `"stream_options":{"include_usage":true}`
	for body, want := range map[string]string{
		` {"stream":true}`:                                ` {` + asks + `,"stream":true}`,
		`{"Stream":"yes"}`:                                `{` + asks + `,"Stream":"yes"}`,
		`{"stream":true,"stream":false}`:                  `{` + asks + `,"stream":true,"stream":false}`,
		`{"stream":true, "stream_options" : null }`:       `{"stream":true, ` + asks + ` }`,
		`{"stream":1,"Stream_Options":` + asks[17:] + `}`: `{"stream":1,` + asks + `}`,
		`{"stream":1,"stream_options":{"include_usage":true,"INCLUDE_USAGE":false,"x":[1]}}`: `{"stream":1,"stream_options":{"include_usage":true,"x":[1]}}`,
		`{"stream":true,` + asks + `}`: "", `{"stream":false}`: "", `{"stream":null}`: "", `{"x":{"stream":true}}`: "",
	} {
		got := ""
		if edit := request(chatPath+"/", body).UsageEdit; edit != nil {
			got = body[:edit.Start] + string(edit.Text) + body[edit.End:]
		}
		if got != want {
			t.Errorf("%s becomes %s, want %s", body, got, want)
		}
	}
	if r := request("/v1/messages", `{"stream":true}`); r.UsageEdit != nil {
		t.Error("another API is sent OpenAI's option")
	}
	if r := request(chatPath, `{"stream":true,`+asks+`,"stream_options":null}`); !r.Ambiguous {
		t.Error("two stream_options are not ambiguous")
	}
}

func TestPrices(t *testing.T) {
	prices := Prices{{"small-*", Rates{250_000, 2_000_000, 250_000}}, {"*/large?", Rates{3_000_000, 15_000_000, 300_000}}, {"dear", Rates{9_000_000, 1_000_000, 0}}}
	const small, large, highest = 450, 2340, 3540
	for _, tt := range []struct {
		path, body, answeredBy string
		want                   int64
	}{
		{chatPath, `{"model":"Small-1"}`, "unpriced", small},
		{chatPath, `{"model":"a\/b/large?"}`, "", large},
		{chatPath, `{"model":"a/larger"}`, "small-1", highest},
		{chatPath, `{}`, "", highest},
		{chatPath, `{}`, "small-1", small},
		{chatPath, `{"model":"small-1"}`, "a/large?", large},
		{chatPath, `{"model":"small-1","Model":"a/large?"}`, "", large},
		{chatPath, `{` + strings.Repeat(`"model":"small-1",`, 9) + `"model":"dear"}`, "", highest},
		{chatPath, `{"model":"small-` + strings.Repeat("x", 300) + `"}`, "", highest},
		{"/v1beta/models/small-1:generateContent", `{}`, "", small},
		{"/v1beta/models/other:generateContent", `{"model":"small-1"}`, "", highest},
	} {
		if got := prices.Amount(Tokens{Input: 1000, Output: 100, Cached: 800}, request(tt.path, tt.body), tt.answeredBy); got != tt.want {
			t.Errorf("%+v: %d", tt, got)
		}
	}
	const most = algorithms.MaxEvents
	if one, all := prices[0].Cost(Tokens{Input: 1}), (Rates{most, most, most}).Cost(Tokens{most, most, 0}); one != 1 || all != most {
		t.Errorf("one token costs %d, and the most %d", one, all)
	}
}
