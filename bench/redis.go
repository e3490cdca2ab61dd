package main

import (
	"context"
	"net"
	"os/exec"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/process"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// redisServer is a fresh Redis for one case in one round.
type redisServer struct {
	// addr is where the limiter connects: the server, or a proxy that delays it.
	addr    string
	client  *redis.Client
	process *process.Process
	proxy   *faultproxy.Proxy
}

// redisUse is what one sample cost Redis.
type redisUse struct {
	cpuMicros   float64
	scriptCalls int
	bytesPerKey float64 // 0 if too few keys were left to tell
}

func startRedis(binary, dir string, delay time.Duration) (*redisServer, error) {
	port, err := freeport.Port()
	if err != nil {
		return nil, err
	}
	r := &redisServer{addr: freeport.Loopback(port)}
	r.process, err = process.Start(exec.Command(binary,
		"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--dir", dir, "--save", ""))
	if err != nil {
		return nil, err
	}
	r.client = redis.NewClient(&redis.Options{Addr: r.addr, Protocol: 2})

	err = r.process.AwaitReady(func() bool {
		conn, err := net.Dial("tcp", r.addr)
		return err == nil && conn.Close() == nil
	})
	if err == nil && delay > 0 {
		err = r.delayReplies(delay)
	}
	if err != nil {
		r.stop()
		return nil, err
	}
	return r, nil
}

func (r *redisServer) delayReplies(delay time.Duration) (err error) {
	if r.proxy, err = faultproxy.Listen(r.addr); err != nil {
		return err
	}
	r.proxy.SetDelay(delay)
	r.addr = r.proxy.Addr
	return nil
}

func (r *redisServer) stop() {
	if r.proxy != nil {
		r.proxy.Close()
	}
	_ = r.client.Close()
	r.process.Kill()
}

// watch runs work and returns what it cost.
func (r *redisServer) watch(work func() error) (redisUse, error) {
	before, err := r.totals()
	if err != nil {
		return redisUse{}, err
	}
	if err := work(); err != nil {
		return redisUse{}, err
	}
	use, err := r.totals()
	if err != nil {
		return redisUse{}, err
	}
	use.cpuMicros -= before.cpuMicros
	use.scriptCalls -= before.scriptCalls
	return use, nil
}

func (r *redisServer) totals() (redisUse, error) {
	info, err := r.client.Info(context.Background(), "cpu", "commandstats").Result()
	return redisUse{
		cpuMicros:   (infoNumber(info, "used_cpu_sys") + infoNumber(info, "used_cpu_user")) * 1e6,
		scriptCalls: redistest.InfoCalls(info, "evalsha") + redistest.InfoCalls(info, "eval"),
	}, err
}

// weighKeys deletes the keys to see how much memory that frees. Unlike MEMORY
// USAGE, this counts their leases, and their share of the key and expiry tables.
func (r *redisServer) weighKeys(keys int) (bytesPerKey float64, err error) {
	const enoughKeys = 1000
	ctx := context.Background()
	tx := r.client.TxPipeline()
	// Otherwise each command's first call allocates a histogram.
	tx.ConfigSet(ctx, "latency-tracking", "no")
	full := tx.Info(ctx, "memory")
	tx.Do(ctx, "FLUSHALL", "SYNC")
	empty := tx.Info(ctx, "memory")
	if _, err := tx.Exec(ctx); err != nil || keys < enoughKeys {
		return 0, err
	}
	return (infoNumber(full.Val(), "used_memory") - infoNumber(empty.Val(), "used_memory")) / float64(keys), nil
}

func infoNumber(info, field string) float64 {
	number, _ := strconv.ParseFloat(redistest.InfoField(info, field), 64)
	return number
}
