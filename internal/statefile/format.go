package statefile

import (
	"bufio"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// A file is its first line and then a gzip stream, whose checksum shows any damage. In that
// is a gob stream: a header, then parts. What a release has written must stay readable.
const magic, firstLine = "sluice state ", magic + "1\n"

const entriesInPart = 1000

var errOtherVersion = errors.New("a later release has written it")

type header struct {
	Owner Owner
	// Started is when the process that wrote it began to keep its state.
	Started, Saved algorithms.Micros
}

// A part has some keys of a zone, or some entries.
type part struct {
	Zone    string
	Keys    []table.Saved
	Entries [][]byte
}

func encode(to io.Writer, h header, t *table.Table, zones []string, entries [][]byte) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	_, _ = buffered.WriteString(firstLine) // Flush reports any failure
	// Keys are hashes, which no effort would make much smaller.
	zipped, _ := gzip.NewWriterLevel(buffered, gzip.NoCompression)
	encoder := gob.NewEncoder(zipped)
	if err := encoder.Encode(h); err != nil {
		return err
	}
	for some := range slices.Chunk(entries, entriesInPart) {
		if err := encoder.Encode(part{Entries: some}); err != nil {
			return err
		}
	}
	for _, zone := range zones {
		for keys := range t.Export(zone) {
			if err := encoder.Encode(part{Zone: zone, Keys: keys}); err != nil {
				return err
			}
		}
	}
	return errors.Join(zipped.Close(), buffered.Flush())
}

// decode reads a file's header, and its parts if they are wanted. It returns none of a damaged file.
func decode(path string, wantsParts bool) (h header, parts []part, err error) {
	file, err := os.Open(path)
	if err != nil {
		return h, nil, err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	switch line, err := buffered.ReadSlice('\n'); {
	case err != nil || !strings.HasPrefix(string(line), magic):
		return h, nil, errors.New("it does not start as a state file does")
	case string(line) != firstLine:
		return h, nil, errOtherVersion
	}
	zipped, err := gzip.NewReader(buffered)
	if err != nil {
		return h, nil, err
	}
	decoder := gob.NewDecoder(zipped)
	if err := decoder.Decode(&h); err != nil || !wantsParts {
		return h, nil, err
	}
	for {
		var p part
		switch err := decoder.Decode(&p); {
		case errors.Is(err, io.EOF):
			return h, parts, nil
		case err != nil:
			return h, nil, err
		}
		parts = append(parts, p)
	}
}
