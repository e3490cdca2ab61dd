package field

import "unicode/utf8"

// These return each value that a request would be charged for, given the text that
// an operator has typed or pasted. One that would be refused has none.

// TypedAccount takes the value of a body field.
func TypedAccount(text string) []string {
	s := search{accounts: true}
	_ = s.add(text)
	return s.values
}

// TypedParameter takes the value of a query parameter, decoded or as it was sent.
func TypedParameter(text string) []string {
	var s search
	_ = s.add(text)
	if decoded, plain := unescape(text, ' '); plain && utf8.ValidString(decoded) {
		_ = s.add(decoded)
	}
	return s.values
}

// TypedCookie takes the value of a cookie, as it was sent or decoded.
func TypedCookie(text string) []string {
	var s search
	_ = s.addCookie(text)
	_ = s.add(unquote(text))
	return s.values
}
