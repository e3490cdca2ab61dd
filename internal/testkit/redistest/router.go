package redistest

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"strings"
	"testing"
)

// StartRouter returns the address of a proxy that sends each script to the shard of
// its first key, whatever its other keys are, and any other command to the first
// shard. edit may change a command's words on the way.
func StartRouter(t testing.TB, edit func(word string) string, shards ...*Server) string {
	t.Helper()
	listener, err := net.Listen("tcp", host+":0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go route(client, edit, shards)
		}
	}()
	return listener.Addr().String()
}

func route(client net.Conn, edit func(string) string, shards []*Server) {
	defer client.Close()
	var links []*bufio.ReadWriter
	for _, shard := range shards {
		conn, err := net.Dial("tcp", shard.Addr)
		if err != nil {
			return
		}
		defer conn.Close()
		links = append(links, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)))
	}

	for commands := bufio.NewReader(client); ; {
		_, words, err := readValue(commands)
		if err != nil {
			return
		}
		link := links[0]
		if strings.HasPrefix(words[0], "eval") {
			link = links[crc32.ChecksumIEEE([]byte(words[3]))%uint32(len(links))]
		}
		fmt.Fprintf(link, "*%d\r\n", len(words))
		for _, word := range words {
			word = edit(word)
			fmt.Fprintf(link, "$%d\r\n%s\r\n", len(word), word)
		}
		_ = link.Flush() // a failure shows in the read
		reply, _, err := readValue(link.Reader)
		if _, failed := io.WriteString(client, reply); err != nil || failed != nil {
			return
		}
	}
}

// readValue returns one value of RESP2 as it came, and the strings in it.
func readValue(r *bufio.Reader) (raw string, words []string, err error) {
	if raw, err = r.ReadString('\n'); err != nil {
		return "", nil, err
	}
	var size int
	if _, err := fmt.Sscanf(raw, "$%d", &size); err == nil && size >= 0 {
		text := make([]byte, size+len("\r\n"))
		_, err := io.ReadFull(r, text)
		return raw + string(text), []string{string(text[:size])}, err
	}
	size = 0
	_, _ = fmt.Sscanf(raw, "*%d", &size) // anything else has no more lines
	for ; size > 0 && err == nil; size-- {
		var item string
		var inner []string
		item, inner, err = readValue(r)
		raw, words = raw+item, append(words, inner...)
	}
	return raw, words, err
}
