package lease_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/redis"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

var seeds = flag.Uint64("seeds", 4, "simulations for each algorithm")

// A simulation makes up the traffic of a fleet. Time passes in whole grains, within which
// leases may date spending late.
type simulation struct {
	*fleet
	*rand.Rand
	limit *algorithms.Limit
	// favourite gets the requests that do not go to any node, which are a part of spread.
	favourite int
	spread    float64
	// load is the demand on the busy key, as a part of its limit.
	load float64
}

func simulate(t *testing.T, run func(s *simulation)) {
	server, cluster := redistest.Start(t), redistest.StartCluster(t, false)
	for n, algorithm := range counters {
		for seed := range *seeds {
			t.Run(fmt.Sprint(algorithm.Name, "/", seed), func(t *testing.T) {
				config := redis.Config{URL: server.URL()}
				if (seed+uint64(n))%4 == 3 {
					config = redis.Config{URL: cluster.Primaries[0].URL(), Cluster: true}
				}
				s := &simulation{fleet: fleetOn(t, config), Rand: rand.New(rand.NewPCG(seed, uint64(n)))}
				events := []int64{120, 3000, 600, 1000}[seed%4]
				s.limit = storetest.Limit(algorithm, events, []time.Duration{2 * time.Second, 10 * time.Second, time.Minute}[s.IntN(3)])
				if s.limit.Burst > 0 && s.oneIn(2) {
					s.limit.Burst *= 2
				}
				s.changeTraffic()
				run(s)
			})
		}
	}
}

func (s *simulation) oneIn(n int) bool { return s.IntN(n) == 0 }

func (s *simulation) changeTraffic() {
	s.favourite, s.spread, s.load = s.IntN(60), []float64{0, 0, 0.02, 1}[s.IntN(4)], []float64{0.3, 0.7, 1.1, 3}[s.IntN(4)]
}

func (s *simulation) pickNode() *node {
	if s.Float64() < s.spread {
		return s.nodes[s.IntN(len(s.nodes))]
	}
	return s.nodes[s.favourite%len(s.nodes)]
}

// usualCost lets a few hundred requests fill a limit of any size.
func (s *simulation) usualCost() int64 { return max(1, s.limit.Events/300) }

func (s *simulation) cost() int64 {
	if s.oneIn(100) {
		return 1 + s.Int64N(s.limit.Events/3)
	}
	return 1 + s.Int64N(s.usualCost())
}

// pause is the time between two requests of the busy key.
func (s *simulation) pause() algorithms.Micros {
	mean := 1000 * float64(1+s.usualCost()) / 2 / float64(s.limit.Events) / s.load
	return algorithms.Micros(s.ExpFloat64()*mean+s.Float64()) * s.limit.Window / 1000
}

func TestHealthyFleetAnswersAsOneLimiter(t *testing.T) {
	simulate(t, func(s *simulation) {
		for range 2 + s.IntN(3) {
			s.addNode()
		}
		one, site := memory.New(s.redisTime), storetest.Limit(s.limit.Algorithm, 3*s.limit.Events, s.limit.Window.Duration())
		if s.oneIn(2) {
			s.limit.Ban = s.limit.Window / 4
		}
		s.spread, s.load = 0, 0.3
		key := 0
		for step := range 1500 {
			if step > 100 && s.oneIn(120) {
				s.changeTraffic()
				key += s.IntN(2) // a key that other nodes have served is slow to be leased again
			}
			checks := []store.Check{storetest.Check(fmt.Sprint(key), s.limit, s.cost())}
			if s.oneIn(2) {
				checks = append(checks, storetest.Check("site", site, checks[0].Cost))
			}
			n := s.pickNode()
			got, want, exact := n.Store.Reserve, one.Reserve, false
			switch roll := s.IntN(500); {
			case roll < 3:
				got, want, exact = n.Peek, one.Peek, true
			case roll < 10:
				got, want = n.Judge, one.Judge
			case roll == 10:
				got, want, exact = n.Reset, one.Reset, true
			case roll == 11:
				former := n.link
				n.open(s.config)
				former.close()
				continue
			}
			s.compare(step, got(checks), want(checks), exact)
			s.pass(s.pause())
		}
		if s.Log(s.leased(), "requests were decided by leases"); s.leased() < 50 {
			s.Error("that proves too little")
		}
	})
}

func (s *simulation) compare(step int, got, want store.Results, exact bool) {
	for i := range got {
		g, w := got[i].Result, want[i].Result
		if mayLag := !exact && got[i].Limit.Quota() >= store.SharedFrom && g.Verdict == algorithms.Allowed; mayLag && g.Used <= w.Used {
			g.Used, g.Reset = w.Used, w.Reset
		}
		if s.config.Cluster && want.Blocked() && g.Verdict == algorithms.Allowed {
			g.Reset = w.Reset // it may have been reserved, and refunded
		}
		if g != w || got[i].Err != nil || got[i].Outage != nil {
			s.Fatalf("step %d, check %d, cost %d under %+v:\nfleet %+v %v %v\none   %+v", step, i, got[i].Cost, *got[i].Limit, g, got[i].Err, got[i].Outage, w)
		}
	}
}

// An admission happened at some time from one instant to another.
type admission struct {
	from, to algorithms.Micros
	// stepped is by how much Redis's clock had jumped until then, either way.
	stepped    algorithms.Micros
	cost       int64
	inOutageOf *node
}

// A storm is a simulation with faults.
type storm struct {
	*simulation
	faults     []func(n *node)
	admitted   []admission
	stepsClock bool
	stepped    algorithms.Micros
	honestAt   algorithms.Micros
}

func (s *storm) calm(n *node) {
	n.Mend()
	n.paused.Store(false)
	n.deaf.Store(false)
	n.delay.Store(nil)
}

func (s *storm) faultsOfNodes() []func(n *node) {
	delay := func() { s.clock.Move(s.limit.Window / 500) }
	return []func(n *node){
		func(n *node) { n.paused.Store(true) },
		func(n *node) { n.deaf.Store(true) },
		func(n *node) { n.delay.Store(&delay) },
		func(n *node) {
			n.kill()
			for i := range s.nodes {
				if s.nodes[i] == n {
					s.nodes[i], s.nodes = s.addNode(), s.nodes[:len(s.nodes)-1]
					break
				}
			}
		},
		func(n *node) {
			former := n.link
			n.open(s.config)
			former.close()
		},
		func(*node) {
			step := algorithms.Micros(s.Int64N(int64(s.limit.Window)/10)) - s.limit.Window/20
			if s.stepsClock {
				s.step.Add(int64(step))
				s.stepped += max(step, -step)
			}
		},
		func(n *node) {
			for _, each := range s.nodes {
				s.calm(each)
			}
			s.pass(0)
			n.Reset([]store.Check{storetest.Check("busy", s.limit, 1)})
			s.checkBound()
			s.admitted = nil
		},
	}
}

func (s *storm) run() {
	s.impatient()
	s.stepsClock = s.oneIn(3)
	for range 3 {
		s.addNode()
	}
	s.spread, s.load = 0, 0.3
	for step := range 1500 {
		if step > 100 && s.oneIn(150) {
			s.changeTraffic()
		}
		if n := s.pickNode(); step > 50 && s.oneIn(50) {
			s.faults[s.IntN(len(s.faults))](n)
		} else if s.oneIn(40) {
			s.calm(s.nodes[s.IntN(len(s.nodes))])
		}
		if n := s.pickNode(); !n.paused.Load() {
			s.serveBusy(n)
			s.serveHonest(step)
		}
		s.pass(s.pause())
	}
	s.checkBound()
}

func (s *storm) serveBusy(n *node) {
	from := s.clock.Now()
	if result := n.take(storetest.Check("busy", s.limit, s.cost()))[0]; result.Reserved {
		a := admission{from: from, to: s.clock.Now(), stepped: s.stepped, cost: result.Cost}
		if result.Outage != nil {
			a.inOutageOf = n
		}
		s.admitted = append(s.admitted, a)
	}
}

// serveHonest sends a third of the limit, evenly, and to each node in turn or always to the first.
func (s *storm) serveHonest(step int) {
	if s.clock.Now() < s.honestAt {
		return
	}
	limit := *s.limit
	limit.Ban = 3600 * second
	s.honestAt = s.clock.Now() + 3*limit.Window*algorithms.Micros(s.usualCost())/algorithms.Micros(limit.Events)
	for key, n := range map[string]*node{"sticky": s.nodes[0], "roaming": s.nodes[step%len(s.nodes)]} {
		if n.paused.Load() {
			continue
		}
		if result := n.take(storetest.Check(key, &limit, s.usualCost()))[0]; !result.Reserved {
			s.Fatalf("step %d: the %s client got %+v %v under %+v", step, key, result.Result, result.Outage, limit)
		}
	}
}

// most is the algorithm's bound on the units from one admission to another.
func (s *storm) most(first, last admission) int64 {
	// A jump counts as time that has passed, at any moment until the leases that were out are back.
	l, span := s.limit, last.to-first.from+last.stepped
	switch {
	case l.Burst > 0:
		return l.Burst + int64(span)*l.Events/int64(l.Window)
	case !l.Algorithm.Aligned:
		return l.Events * int64(span/l.Window+1)
	case last.stepped > 0: // nodes may disagree on where a window ends
		return l.Events * int64(span/l.Window+2)
	default:
		return l.Events * int64(last.to/l.Window-first.from/l.Window+1)
	}
}

// checkBound wants the limit kept by all that Redis has allowed, and by what each node has
// admitted without it.
func (s *storm) checkBound() {
	for i, first := range s.admitted {
		var sum int64
		for _, last := range s.admitted[i:] {
			if last.inOutageOf != first.inOutageOf {
				continue
			}
			if sum += last.cost; sum > s.most(first, last) {
				s.Fatalf("%d units passed in %v (in an outage: %v), under %+v", sum, (last.to - first.from).Duration(), first.inOutageOf != nil, *s.limit)
			}
		}
	}
}

func TestFaultsOfNodesAdmitNothingBeyondTheLimit(t *testing.T) {
	simulate(t, func(sim *simulation) {
		s := &storm{simulation: sim}
		s.faults = s.faultsOfNodes()
		s.run()
	})
}

func TestOutagesKeepTheirBound(t *testing.T) {
	simulate(t, func(sim *simulation) {
		s := &storm{simulation: sim}
		everywhere := func(*node) {
			for _, n := range s.nodes {
				n.Cut()
			}
		}
		s.faults = append(s.faultsOfNodes(), everywhere, everywhere, (*node).Cut, (*node).Cut, (*node).LoseReplies, (*node).LoseReplies)
		s.run()
	})
}
