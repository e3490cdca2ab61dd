package field

import (
	"strings"
	"testing"
)

func TestOfBodyAccepts(t *testing.T) {
	for _, field := range []string{"email", "user.email", "users.0.id", "first name", strings.Repeat("a.", maxDepth-1) + "a"} {
		if _, err := OfBody(field); err != nil {
			t.Errorf("OfBody(%q) = %v", field, err)
		}
	}
}

func TestOfBodyNamesTheFix(t *testing.T) {
	tooDeep := strings.Repeat("a.", maxDepth) + "a"
	for field, fix := range map[string]string{
		"":            "{body.email}",
		".email":      "one dot between names",
		"email.":      "one dot between names",
		"user..email": "one dot between names",
		"user[email]": "nest with dots",
		tooDeep:       "at most 64 segments",
	} {
		if _, err := OfBody(field); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("OfBody(%q) = %v, want it to say %q", field, err, fix)
		}
	}
}
