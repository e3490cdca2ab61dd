package redis

import (
	_ "embed"
	"errors"
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/store"
)

//go:embed log.lua
var logScript string

// ErrForbidden is the failure of a log that the ACL user may not use.
var ErrForbidden = errors.New("the ACL user lacks permissions")

// Log returns the list in which nodes share their entries. It needs no command that the
// limits do not.
func (s *Store) Log() store.Log {
	t := s.servers.target
	return sharedLog{s.servers, t.Prefix + formatVersion + "entries"}
}

type sharedLog struct {
	servers *topology
	name    string
}

// Read takes a key of another type for an empty log, which the next edit replaces.
func (g sharedLog) Read(from, count int) ([]string, error) {
	reply, err := g.do("lrange", g.name, from, from+count-1)
	if goredis.HasErrorPrefix(err, "WRONGTYPE") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return reply.StringSlice()
}

func (g sharedLog) Edit(edit store.LogEdit) error {
	if !edit.Conditional {
		edit.Length = -1
	}
	command := []any{"eval", logScript, 1, g.name, edit.Length, edit.Last, edit.Drop}
	for _, record := range edit.Append {
		command = append(command, record)
	}
	_, err := g.do(command...)
	return err
}

// do runs a command on the server that has the log.
func (g sharedLog) do(command ...any) (reply *goredis.Cmd, err error) {
	t, patience := g.servers, store.NewPatience(g.servers.target.ioTimeout())
	if err := t.awaitSlots(&patience); err != nil {
		return nil, err
	}
	l, asking := t.slots.Load()[slotOf([]byte(g.name))], false
	for range maxRedirections {
		if l == nil {
			t.refreshSoon()
			return nil, errNoOwner
		}
		reply, err = l.runErrand(command, asking)
		address, isAsk, redirected := redirection(err)
		if !redirected {
			break
		}
		t.split()
		if !isAsk {
			t.noteRedirection()
		}
		l, asking = t.laneFor(address), isAsk
	}
	if goredis.IsPermissionError(err) {
		err = fmt.Errorf("%w: add ~%s* +eval +lrange +llen +lindex +rpush +ltrim +del: %w", ErrForbidden, t.target.Prefix, err)
	}
	return reply, err
}
