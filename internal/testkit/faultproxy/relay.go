package faultproxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"time"
)

const (
	readSize = 32 << 10
	// maxDelayedReplies is how many reads one connection can have on their way.
	maxDelayedReplies = 1024
)

type reply struct {
	data []byte
	due  time.Time
}

// relay serves one client until either side hangs up or ctx is done.
func (p *Proxy) relay(ctx context.Context, client net.Conn) {
	if p.blackhole.Load() {
		_, _ = io.Copy(io.Discard, client)
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer server.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := make(chan reply, maxDelayedReplies)
	p.running.Go(func() {
		defer cancel()
		p.forwardRequests(client, server)
	})
	p.running.Go(func() {
		defer close(replies)
		p.queueReplies(ctx, server, replies)
	})
	for {
		select {
		case next, open := <-replies:
			if !open || !sleepUntil(ctx, next.due) || !p.deliver(client, next.data) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func (p *Proxy) forwardRequests(client, server net.Conn) {
	pump(client, p.blackhole.Load, func(data []byte) bool {
		_, err := server.Write(data)
		return err == nil
	})
}

func (p *Proxy) queueReplies(ctx context.Context, server net.Conn, replies chan<- reply) {
	lose := func() bool { return p.blackhole.Load() || p.dropReplies.Load() }
	pump(server, lose, func(data []byte) bool {
		select {
		case replies <- reply{bytes.Clone(data), time.Now().Add(time.Duration(p.delay.Load()))}:
			return true
		case <-ctx.Done():
			return false
		}
	})
}

// deliver reports whether the connection is still usable.
func (p *Proxy) deliver(client net.Conn, data []byte) bool {
	if p.cutNextReply.CompareAndSwap(true, false) {
		_, _ = client.Write(data[:len(data)/2])
		_ = client.(*net.TCPConn).SetLinger(0) // so that closing sends a reset
		return false
	}
	_, err := client.Write(data)
	return err == nil
}

// pump hands what it reads to send until either fails. From the first read for
// which lose reports true, it discards everything.
func pump(from net.Conn, lose func() bool, send func(data []byte) bool) {
	buffer := make([]byte, readSize)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if lose() {
			_, _ = io.Copy(io.Discard, from)
			return
		}
		if !send(buffer[:n]) {
			return
		}
	}
}

func sleepUntil(ctx context.Context, due time.Time) bool {
	wait := time.Until(due)
	if wait <= 0 {
		return true
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}
