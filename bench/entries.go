package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
)

// bannedRanges are of several sizes, and none has wrk's address.
const bannedRanges = 100

// loadEntries gives a Sluice node some bans, and overrides in every zone.
func (s *server) loadEntries() error {
	var list []string
	for i := range bannedRanges {
		list = append(list, fmt.Sprintf(`{"ban":true,"ip":"10.%d.0.0/%d","for":"1h"}`, i, 16+8*(i%3)))
	}
	for i := range s.entries - bannedRanges {
		list = append(list, fmt.Sprintf(`{"zone":"zone%d","values":["%s%d"],"events":%d}`, i%s.zones, s.overridden, 1+i/s.zones, s.events+1+i))
	}
	url := "http://" + freeport.Loopback(s.adminPort) + "/rate_limit/load"
	response, err := client.Post(url, "application/json", strings.NewReader("["+strings.Join(list, ",")+"]"))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return fmt.Errorf("loading entries: %s", answer)
	}
	return nil
}
