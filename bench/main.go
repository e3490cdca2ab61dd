// Bench measures what a rate limit costs: the throughput of a server with the
// limit, as a share of the same server's without it. From the repository's root:
//
//	go run ./bench
//	go run ./bench -only 'redis/token_bucket' -rounds 5
//
// It needs wrk, and Redis or Valkey. Traefik and nginx take part if they are on
// PATH or named by a flag; on Redis, nginx needs libnginx-mod-http-lua and
// lua-nginx-redis. Everything runs on loopback.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

type options struct {
	rounds   int
	duration time.Duration
	only     *regexp.Regexp
	out      string
	programs programs
}

func main() {
	log.SetFlags(0)
	if err := run(parseFlags()); err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags() options {
	o := options{only: regexp.MustCompile("")}
	flag.IntVar(&o.rounds, "rounds", 3, "how often to go through the cases")
	flag.DurationVar(&o.duration, "duration", 3*slice, "load on each case in a round, in whole seconds; its bare server gets as much")
	flag.Func("only", "run the cases whose names match this `regexp`", func(pattern string) (err error) {
		o.only, err = regexp.Compile(pattern)
		return err
	})
	flag.StringVar(&o.out, "out", filepath.Join("bench", "out"), "`directory` for the table and the chart")
	flag.StringVar(&o.programs.caddy, "caddy", "", "Caddy `binary` with Sluice (default: build ./cmd/caddy)")
	flag.StringVar(&o.programs.other, "other", "", "Caddy `binary` with mholt/caddy-ratelimit")
	flag.StringVar(&o.programs.traefik, "traefik", onPath("traefik"), "Traefik `binary`")
	flag.StringVar(&o.programs.nginx, "nginx", onPath("nginx"), "nginx `binary`")
	flag.StringVar(&o.programs.redis, "redis", "", "Redis or Valkey server `binary` (default: the one that the tests use)")
	flag.Parse()
	return o
}

func run(o options) error {
	if o.rounds < 1 || o.duration < slice || o.duration%slice != 0 {
		return errors.New("-rounds must be at least 1, and -duration whole seconds")
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "sluice-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := o.programs.complete(work); err != nil {
		return err
	}
	cases := slices.DeleteFunc(allCases(o.programs), func(c benchCase) bool { return !o.only.MatchString(c.name) })
	if len(cases) == 0 {
		return fmt.Errorf("no case matches %q; a peer's cases need its binary", o.only)
	}

	results, failures := runRounds(o, cases, work)
	return errors.Join(failures, writeReport(o, results))
}

// runRounds goes through all cases in each round, so that a slow minute of the
// machine spoils one sample of several cases and not all samples of one. A case
// that fails is left out of the results, and the others go on.
func runRounds(o options, cases []benchCase, work string) ([]result, error) {
	results := make([]result, len(cases))
	failures := make([]error, len(cases))
	for round := 1; round <= o.rounds; round++ {
		for i, c := range cases {
			if failures[i] != nil {
				continue
			}
			s, err := measure(c, o, work)
			if err != nil {
				results[i], failures[i] = result{}, fmt.Errorf("%s: %w", c.name, err)
				log.Printf("round %d  %-40s FAILED: %v", round, c.name, err)
				continue
			}
			results[i] = result{c, append(results[i].samples, s)}
			log.Printf("round %d  %-40s %.2f", round, c.name, s.ratio())
		}
	}
	return slices.DeleteFunc(results, func(r result) bool { return r.samples == nil }), errors.Join(failures...)
}

func writeReport(o options, results []result) error {
	if len(results) == 0 {
		return nil
	}
	report := table(results) + "\n" + conditions(o)
	fmt.Print(report)
	return errors.Join(
		os.WriteFile(filepath.Join(o.out, "results.md"), []byte(report), 0o644),
		os.WriteFile(filepath.Join(o.out, "throughput.svg"), []byte(chart(results)), 0o644),
	)
}
