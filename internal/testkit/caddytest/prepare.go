package caddytest

import (
	"slices"
	"strings"
)

// containment keeps a Caddy from reaching beyond its test.
var containment = []string{"auto_https off", "default_bind 127.0.0.1", "persist_config off"}

// Prepare adds the global options that turn off automatic HTTPS and the saved
// config, and bind sites to loopback. It leaves out those that the Caddyfile
// sets itself. Later lines move down, by five if the global block is new.
func Prepare(caddyfile string) string {
	lines := strings.Split(caddyfile, "\n")
	open := slices.IndexFunc(lines, func(line string) bool { return len(words(line)) > 0 })
	if open < 0 || !slices.Equal(words(lines[open]), []string{"{"}) {
		return Prepare("{\n}\n" + caddyfile)
	}

	present := optionNames(lines[open+1:])
	var missing []string
	for _, option := range containment {
		if !present[words(option)[0]] {
			missing = append(missing, "\t"+option)
		}
	}
	return strings.Join(slices.Insert(lines, open+1, missing...), "\n")
}

// optionNames reads lines up to the brace that closes the block they are in.
func optionNames(lines []string) map[string]bool {
	names := map[string]bool{}
	depth := 0
	for _, line := range lines {
		for i, word := range words(line) {
			switch {
			case word == "{":
				depth++
			case word == "}" && depth == 0:
				return names
			case word == "}":
				depth--
			case i == 0 && depth == 0:
				names[word] = true
			}
		}
	}
	return names
}

// words splits a line and drops its comment.
func words(line string) []string {
	fields := strings.Fields(line)
	if i := slices.IndexFunc(fields, func(word string) bool { return word[0] == '#' }); i >= 0 {
		return fields[:i]
	}
	return fields
}
