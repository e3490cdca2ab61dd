// Package entry keeps what operators have decided about single clients: bans, and overrides
// of their limits. Every node has all entries in its List, so no request asks anyone. A
// Keeper makes the lists of all nodes agree.
package entry

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strconv"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A Kind is what an entry does.
type Kind string

// The kinds. All but Ban are overrides.
const (
	Ban       Kind = "ban"
	Events    Kind = "events"
	Times     Kind = "times"
	Add       Kind = "add"
	Unlimited Kind = "unlimited"
)

// LiftedTime is how long it is remembered that an entry without an end was lifted. A node
// that has been away for longer must not bring its own copy back.
const LiftedTime = 30 * 24 * 3600 * algorithms.Second

// A Subject names a client in a zone. Unlike a store's key, it stays the same under
// another algorithm or window.
type Subject [16]byte

// MarshalText implements encoding.TextMarshaler.
func (s Subject) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, s[:]), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Subject) UnmarshalText(text []byte) error {
	decoded, err := base64.RawURLEncoding.AppendDecode(nil, text)
	copy(s[:], decoded)
	if len(decoded) != len(s) {
		return errors.Join(err, errors.New("a subject has 16 bytes"))
	}
	return err
}

// An Entry is one ban or override. Its JSON is what Redis and the disk hold.
type Entry struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Zone and Subjects say whom it is for, unless Range does.
	Zone     string       `json:"zone,omitempty"`
	Subjects []Subject    `json:"subjects,omitempty"`
	Range    netip.Prefix `json:"range,omitzero"`
	// Label is the client's masked name.
	Label string `json:"label,omitempty"`

	// Units is the amount in an entry of the kind Events or Add, and Factor the one in Times.
	Units  int64   `json:"units,omitempty"`
	Factor float64 `json:"factor,omitempty"`
	Reason string  `json:"reason,omitempty"`

	// At is when it was made or lifted. Of two versions of an entry, the later one holds.
	At algorithms.Micros `json:"at"`
	// Until is 0 for one that stays.
	Until algorithms.Micros `json:"until,omitempty"`
	// WithWindow is set in a credit that is to end sooner, with a calendar window that is not known yet.
	WithWindow bool `json:"with_window,omitempty"`
	// Lifted is set in the version that tells other nodes to drop it.
	Lifted bool `json:"lifted,omitempty"`
}

// newID gives a lasting limit or factor the id of the one that it replaces, so that a list
// can be loaded again and again.
func (e *Entry) newID() string {
	if e.Until != 0 || e.Kind == Add {
		return fmt.Sprintf("%016x", rand.Uint64())
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%t %x", e.Kind == Times, e.Subjects[0][:]))
	return hex.EncodeToString(sum[:8])
}

func (e *Entry) hasEnded(now algorithms.Micros) bool { return isPast(e.Until, now) }

func (e *Entry) isInForce(now algorithms.Micros) bool { return !e.Lifted && !e.hasEnded(now) }

// isPast takes an end of 0 for never.
func isPast(until, now algorithms.Micros) bool { return until != 0 && until <= now }

// An id is an ID as a number. It is 0 for a text that is none.
type id uint64

func parseID(text string) id {
	n, _ := strconv.ParseUint(text, 16, 64)
	return id(n)
}

func (e *Entry) id() id { return parseID(e.ID) }

func (e *Entry) encode() []byte {
	text, _ := json.Marshal(e) // strings and finite numbers cannot fail
	return text
}

// encodeForLog returns records that equal no other, so that a reader can find its place by one.
func encodeForLog(entries []*Entry) []string {
	records := make([]string, len(entries))
	for i, e := range entries {
		records[i] = fmt.Sprintf(`{"nonce":%d,%s`, rand.Uint64()>>16, e.encode()[1:])
	}
	return records
}

func decode(record []byte) *Entry {
	if e := new(Entry); json.Unmarshal(record, e) == nil && e.id() != 0 {
		return e
	}
	return nil
}

// Decode leaves out the records that are no entries.
func Decode[T string | []byte](records []T) []*Entry {
	entries := make([]*Entry, 0, len(records))
	for _, record := range records {
		if e := decode([]byte(record)); e != nil {
			entries = append(entries, e)
		}
	}
	return entries
}
