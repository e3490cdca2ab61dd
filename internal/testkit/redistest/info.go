package redistest

import (
	"context"
	"strconv"
	"strings"
)

// Info returns one field of INFO, or "" if the section has no such field.
func (s *Server) Info(section, field string) string {
	s.t.Helper()
	info, err := s.Client().Info(context.Background(), section).Result()
	s.must(err)
	return InfoField(info, field)
}

// Calls returns how often the server has run a command, such as "evalsha" or
// "script|load", since it started. Calls from inside scripts count.
func (s *Server) Calls(command string) int {
	s.t.Helper()
	info, err := s.Client().Info(context.Background(), "commandstats").Result()
	s.must(err)
	return InfoCalls(info, command)
}

// InfoField picks a field from a reply to INFO or CLUSTER INFO.
func InfoField(info, field string) string {
	for line := range strings.Lines(info) {
		if value, found := strings.CutPrefix(line, field+":"); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// InfoCalls picks a command's number of calls from a reply to INFO commandstats.
func InfoCalls(info, command string) int {
	first, _, _ := strings.Cut(InfoField(info, "cmdstat_"+strings.ToLower(command)), ",")
	calls, _ := strconv.Atoi(strings.TrimPrefix(first, "calls=")) // never called, never listed
	return calls
}
