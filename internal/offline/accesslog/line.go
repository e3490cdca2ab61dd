// Package accesslog reads the requests of access logs, in the order in which they began. It
// knows Caddy's JSON and console formats, and the Common and Combined Log Formats.
package accesslog

import (
	"encoding/binary"
	"time"
)

// Formats names all that can be read, for a message.
const Formats = "Caddy's JSON or console format, or the Common or Combined Log Format"

// Parts say what a line has, of what some formats lack.
type Parts uint16

// Headers is all of a request's. The Combined format has only RefererAndAgent.
const (
	Headers Parts = 1 << iota
	RefererAndAgent
	ResponseHeaders
	Duration
	Size
	// Connection is set if the line would say that TLS was used, and TLS if it does.
	Connection
	TLS
	// Host is set even if the request had none.
	Host
	// Fraction is set if the time is finer than a second.
	Fraction
)

// A Line is one request. Many thousands are held back to be put in order, so all its
// texts are packed in one string, which costs the garbage collector one pointer.
type Line struct {
	// Start is in microseconds since the Unix epoch.
	Start int64
	// Duration includes Wait, for which a limit held the request.
	Duration, Wait time.Duration
	Size           int64
	packed         string
	Place
	Status int16
	Has    Parts
}

// A Place is where a line stands.
type Place struct {
	number int64
	file   int32
}

// Texts are those of a line. One that it lacks is empty.
type Texts struct {
	// Peer is the other end of the connection, and Client whom the server took the request to be from.
	Peer, Client                     string
	Method, Host, Target, Proto      string
	User                             string
	RefusedBy                        string
	Headers, ResponseHeaders, Fields []Pair
}

// A Pair is a name as it was wanted, and one of its values.
type Pair struct{ Name, Value string }

// Wanted is what to keep of a line beyond its request. Names match in any letter case.
type Wanted struct {
	// Fields are those that log_append adds.
	Headers, ResponseHeaders, Fields []string
	AllHeaders                       bool
	// TimeKey is a name for the time beside "ts".
	TimeKey string
	// DurationUnit is that of a duration that is a number. 0 stands for a second.
	DurationUnit time.Duration
}

// A tag says what a packed text is. The value of a pair follows its name.
type tag byte

const (
	peer tag = iota
	client
	method
	host
	target
	proto
	user
	refusedBy
	header
	responseHeader
	field
)

func pack[T string | []byte](packed []byte, t tag, text T) []byte {
	return append(binary.LittleEndian.AppendUint32(packed, uint32(len(text))<<8|uint32(t)), text...)
}

func unpack(packed string) (_ tag, text, rest string) {
	end := 4 + (int(packed[1]) | int(packed[2])<<8 | int(packed[3])<<16)
	return tag(packed[0]), packed[4:end], packed[end:]
}

// Unpack uses again the memory of the lists in t.
func (l *Line) Unpack(t *Texts) {
	*t = Texts{Headers: t.Headers[:0], ResponseHeaders: t.ResponseHeaders[:0], Fields: t.Fields[:0]}
	singles := [...]*string{&t.Peer, &t.Client, &t.Method, &t.Host, &t.Target, &t.Proto, &t.User, &t.RefusedBy}
	lists := [...]*[]Pair{&t.Headers, &t.ResponseHeaders, &t.Fields}
	for rest := l.packed; rest != ""; {
		var kind tag
		var text, value string
		kind, text, rest = unpack(rest)
		if kind < header {
			*singles[kind] = text
			continue
		}
		_, value, rest = unpack(rest)
		*lists[kind-header] = append(*lists[kind-header], Pair{text, value})
	}
}
