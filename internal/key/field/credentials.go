package field

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/key/fold"
)

// Credentials returns the one spelling of each line of an Authorization header.
func Credentials(lines []string) ([]string, error) {
	if len(lines) > maxSpellings {
		return nil, ErrTooManyValues
	}
	values := make([]string, len(lines))
	for i, line := range lines {
		var err error
		if values[i], err = credential(line); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// The scheme has no letter case, and any white space may follow it.
func credential(header string) (string, error) {
	words := strings.Fields(header)
	if !fold.IsPlain(strings.ReplaceAll(header, "\t", " ")) && !isParameterList(header) {
		return "", errCredentials
	}
	if len(words) < 2 {
		return strings.Join(words, ""), nil
	}
	words[0] = strings.ToLower(words[0])
	// Laravel finds the word anywhere, and ends the token at a comma.
	endsInBearer := func(word string) bool { return strings.HasSuffix(strings.ToLower(word), "bearer") }
	switch {
	case words[0] == "basic":
		return basicLogin(words[1:])
	case !slices.ContainsFunc(words[:len(words)-1], endsInBearer):
	case words[0] != "bearer" || len(words) > 2 || strings.ContainsAny(words[1], `,"`):
		return "", errBearerToken
	}
	return strings.Join(words, " "), nil
}

// isParameterList is true of the only credentials that may hold any text, as under Digest.
func isParameterList(header string) bool {
	lower := strings.ToLower(header)
	return strings.Contains(header, `="`) && !strings.HasPrefix(lower, "basic") && !strings.Contains(lower, "bearer")
}

// Most decoders skip what is not base64, so only the plain form says who logs in.
func basicLogin(words []string) (string, error) {
	login, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(words[0], "="))
	if err != nil || len(words) > 1 {
		return "", errBasicLogin
	}
	if user, password, found := strings.Cut(string(login), ":"); found {
		if len(user) > maxUnicodeSize && !fold.IsPlain(user) {
			return "", errLongValue
		}
		login = []byte(fold.Token(user) + ":" + password)
	}
	return "basic " + base64.StdEncoding.EncodeToString(login), nil
}
