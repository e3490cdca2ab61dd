// Package llm knows the APIs of model servers: what a request may cost, what a response
// says that it did cost, and what that is in money.
package llm

import (
	"path"
	"slices"
	"strings"
)

// An api says where its JSON has what. Each field is paths, with spaces between them.
type api struct {
	// usage has the objects in a response that hold the counts. A dot is the top level.
	usage string
	// The counts of one kind add up. cached is a part of the input, unless it is listed there too.
	input, output, cached string
	// done is true in a last message, which leaves out a count of zero.
	done string
	// text is what the model has generated.
	text string

	// caps bound the output of each of a request's choices.
	caps, choices string
	// media is a picture, a sound or a file, whose size says little about its tokens.
	media string

	// silent ends the URLs whose streams report usage only if they are asked to, and free
	// those that generate nothing.
	silent, free string
}

var apis = []api{
	{ // OpenAI's chat, completions and embeddings, and the servers that imitate them
		usage: "usage", input: "prompt_tokens", output: "completion_tokens", cached: "prompt_tokens_details.cached_tokens",
		text: "choices[].text choices[].message.content choices[].delta.content choices[].delta.refusal " +
			"choices[].delta.reasoning choices[].delta.reasoning_content choices[].delta.audio.transcript " +
			"choices[].delta.tool_calls[].function.arguments choices[].delta.function_call.arguments",
		caps: "max_completion_tokens max_tokens n_predict", choices: "n",
		media:  "messages[].content[].image_url.url messages[].content[].input_audio.data messages[].content[].file.file_data",
		silent: "/completions", free: "/tokenize /detokenize",
	},
	{ // OpenAI's Responses
		usage: "usage response.usage", input: "input_tokens", output: "output_tokens", cached: "input_tokens_details.cached_tokens",
		text:  "delta",
		caps:  "max_output_tokens",
		media: "input[].content[].image_url input[].content[].file_data input[].output[].image_url input[].output.image_url",
		free:  "/input_tokens",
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
		free:    ":counttokens",
	},
	{ // Ollama
		usage: ".", input: "prompt_eval_count", output: "eval_count", done: "done",
		text:  "response thinking message.content message.thinking",
		caps:  "options.num_predict",
		media: "images[] messages[].images[]",
		free:  "/api/show",
	},
}

// isEndpoint reports whether a URL's path has one of the endings that a field lists.
func isEndpoint(urlPath string, field func(*api) string) bool {
	urlPath = strings.ToLower(path.Clean(urlPath))
	return slices.ContainsFunc(apis, func(a api) bool {
		return slices.ContainsFunc(strings.Fields(field(&a)), func(ending string) bool { return strings.HasSuffix(urlPath, ending) })
	})
}
