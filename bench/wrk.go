package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"time"
)

// slice is the shortest run that wrk can do.
const slice = time.Second

//go:embed keys.lua
var keysScript string

// load is what keys.lua reports of one slice. Times are in microseconds.
type load struct {
	Requests     int
	Micros       float64
	Rejected     int // statuses of 400 and above
	SocketErrors int
	P50, P99     float64
}

// runSlice loads the server for one slice. It goes on from the key where the
// last slice ended, so that a slow server sees all keys too.
func (s *server) runSlice(c benchCase, keyPrefix string) (load, error) {
	script, err := s.writeFile("keys.lua", keysScript)
	if err != nil {
		return load{}, err
	}
	place := keyHeader
	if c.limits.keyInBody {
		place = "body"
	}
	var headers []string
	if c.limits.plan {
		headers = []string{"--header", "X-Limit: 5000", "--header", "X-Day: 15"}
	}
	output, err := exec.Command("wrk", append(headers,
		"--threads", "1", "--connections", strconv.Itoa(c.connections/c.nodes),
		"--duration", slice.String(), "--script", script, s.url(),
		"--", place, string(c.pattern), strconv.Itoa(c.keys), keyPrefix, strconv.Itoa(s.served),
	)...).CombinedOutput()
	if err != nil {
		return load{}, fmt.Errorf("wrk: %w\n%s", err, output)
	}

	var l load
	lastLine := output[bytes.LastIndexByte(bytes.TrimSpace(output), '\n')+1:]
	if json.Unmarshal(lastLine, &l) != nil || l.Requests == 0 || l.SocketErrors > 0 {
		return load{}, fmt.Errorf("wrk did not run cleanly:\n%s", output)
	}
	s.served += l.Requests + c.connections // those that were on their way
	return l, nil
}

// loads are the slices that one server got in one round.
type loads []load

func (ls loads) total() load {
	var sum load
	for _, l := range ls {
		sum.Requests += l.Requests
		sum.Micros += l.Micros
		sum.Rejected += l.Rejected
	}
	return sum
}

func (ls loads) perSecond() float64 {
	sum := ls.total()
	return float64(sum.Requests) / sum.Micros * 1e6
}
