// Package llm knows the APIs of model servers: what a request may cost, what a response
// says that it did cost, and what that is in money.
package llm

import (
	"path"
	"strings"
)

// An api says where its JSON has what. Each field is paths, with spaces between them.
type api struct {
	// usage has the objects in a response that hold the counts. A dot is the top level.
	usage string
	// The counts of one kind add up. cached is a part of the input, unless it is listed there too.
	input, output, cached string
	// total may have reasoning that the output leaves out.
	total string
	// done is true in a last message, which leaves out a count of zero.
	done string
	// text is what the model has generated.
	text string

	// caps bound the output of each of a request's choices.
	caps, choices string
	// media is a picture, a sound or a file, whose size says little about its tokens.
	media string
	// background is true in a request whose answer is fetched later.
	background string

	// These end the paths of URLs. A silent one streams usage only if it is asked to, one that
	// embeds has no output, and a free one has no tokens at all.
	silent, embeds, free string
	// stored is a part of the paths at which a GET shows what has been paid for already.
	stored string
}

var apis = []api{
	{ // OpenAI's chat, completions and embeddings, and the servers that imitate them
		usage: "usage x_groq.usage", input: "prompt_tokens", output: "completion_tokens", total: "total_tokens", cached: "prompt_tokens_details.cached_tokens",
		text: "choices[].text choices[].message.content choices[].delta.content choices[].delta.refusal " +
			"choices[].delta.reasoning choices[].delta.reasoning_content choices[].delta.audio.transcript " +
			"choices[].delta.tool_calls[].function.arguments choices[].delta.function_call.arguments",
		caps: "max_completion_tokens max_tokens", choices: "n",
		media:  "messages[].content[].image_url.url messages[].content[].input_audio.data messages[].content[].file.file_data",
		silent: "/completions", embeds: "/embeddings", free: "/tokenize /detokenize /moderations /files",
		stored: "/completions/ /batches /models /files",
	},
	{ // OpenAI's Responses
		usage: "usage response.usage", input: "input_tokens", output: "output_tokens", cached: "input_tokens_details.cached_tokens",
		text:       "delta",
		caps:       "max_output_tokens",
		media:      "input[].content[].image_url input[].content[].file_data input[].output[].image_url input[].output.image_url",
		background: "background", free: "/input_tokens", stored: "/responses/",
	},
	{ // Anthropic's Messages
		usage: "usage message.usage", input: "input_tokens cache_creation_input_tokens cache_read_input_tokens",
		output: "output_tokens", cached: "cache_read_input_tokens",
		text:  "delta.text delta.thinking delta.partial_json",
		caps:  "max_tokens",
		media: "messages[].content[].source.data messages[].content[].content[].source.data",
		free:  "/count_tokens",
	},
	{ // Gemini, which takes names in two spellings
		usage: "usageMetadata", input: "promptTokenCount toolUsePromptTokenCount",
		output: "candidatesTokenCount thoughtsTokenCount", cached: "cachedContentTokenCount",
		text:    "candidates[].content.parts[].text",
		caps:    "generationConfig.maxOutputTokens generationConfig.max_output_tokens generation_config.maxOutputTokens generation_config.max_output_tokens",
		choices: "generationConfig.candidateCount generationConfig.candidate_count generation_config.candidateCount generation_config.candidate_count",
		media:   "contents[].parts[].inlineData.data contents[].parts[].inline_data.data",
		free:    ":counttokens", embeds: ":embedcontent :batchembedcontents",
	},
	{ // Ollama
		usage: ".", input: "prompt_eval_count", output: "eval_count", done: "done",
		text:  "response thinking message.content message.thinking",
		caps:  "options.num_predict",
		media: "images[] messages[].images[]",
		free:  "/api/show /api/pull", stored: "/api/tags /api/ps /api/version",
	},
	{ // llama.cpp's own
		usage: ".", input: "tokens_evaluated", output: "tokens_predicted", text: "content", caps: "n_predict",
	},
}

// anyListed reports whether a word of some field of any API passes a test.
func anyListed(field func(*api) string, test func(word string) bool) bool {
	for i := range apis {
		for word := range strings.FieldsSeq(field(&apis[i])) {
			if test(word) {
				return true
			}
		}
	}
	return false
}

// An endpoint is a URL's path, in one spelling.
type endpoint string

func endpointOf(urlPath string) endpoint { return endpoint(strings.ToLower(path.Clean(urlPath))) }

func (e endpoint) is(field func(*api) string) bool {
	return anyListed(field, func(ending string) bool { return strings.HasSuffix(string(e), ending) })
}

// IsLookup reports whether a GET of a URL's path only shows what is stored. Its response
// may repeat the usage of a whole batch.
func IsLookup(urlPath string) bool {
	at := string(endpointOf(urlPath))
	return anyListed(func(a *api) string { return a.stored }, func(part string) bool { return strings.Contains(at, part) })
}
