package sandbox

// UserID is the placeholder that an access log has without being asked.
const UserID = userPrefix + "id"

const userPrefix = "http.auth.user."

// AnyHeader is the name of a header that an expression reads by a function.
const AnyHeader = "*"

// An Input is something that a limit depends on, and that a request which is only tried may lack.
type Input struct {
	Kind Kind
	// Name is that of a header, a parameter, a placeholder or a matcher.
	Name string
	// OnlyPresence is set if its value does not matter.
	OnlyPresence bool
}

// A Kind is a kind of input.
type Kind uint8

// A Placeholder is one that authentication or a plugin sets, and a Matcher is a plugin's.
const (
	Header Kind = iota
	Query
	Body
	TLS
	Placeholder
	Matcher
	Duration
	Size
	ResponseHeader
	Tokens
)

func (in Input) String() string {
	if in.Name == AnyHeader {
		return "a header"
	}
	return [...]string{
		Header:         "the header " + in.Name,
		Query:          "the query parameter " + in.Name,
		Body:           "the request's body",
		TLS:            "{" + in.Name + "}",
		Placeholder:    "{" + in.Name + "}",
		Matcher:        "the matcher " + in.Name,
		Duration:       "the request's duration",
		Size:           "the response's size",
		ResponseHeader: "the response header " + in.Name,
		Tokens:         "the tokens in the response",
	}[in.Kind]
}

// A Lack is an input that a request does not have, and why.
type Lack struct {
	Input
	Why Cause
}

// A Cause is why an input is lacking.
type Cause uint8

// Known is no lack at all.
const (
	Known Cause = iota
	NotRecorded
	Redacted
	Filtered
	FromForwardAuth
	FromAuthentication
	FromPlugin
)
