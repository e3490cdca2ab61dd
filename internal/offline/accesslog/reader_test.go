package accesslog

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

func gzipped(text string) []byte {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = w.Write([]byte(text)) // a buffer takes all
	_ = w.Close()
	return compressed.Bytes()
}

func open(t *testing.T, logs ...string) *Reader {
	t.Helper()
	var sources []Source
	for i, log := range logs {
		sources = append(sources, Source{fmt.Sprint("log", i), strings.NewReader(log)})
	}
	r, err := NewReader(sources, wanted)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func readAll(r *Reader) (all []Line) {
	for lines := r.Next(); len(lines) > 0; lines = r.Next() {
		all = append(all, lines...)
	}
	return all
}

func inOrder(lines []Line) bool {
	return slices.IsSortedFunc(lines, func(a, b Line) int { return cmp.Compare(a.Start, b.Start) })
}

// lineAt ends some seconds after noon.
func lineAt(end, duration int) string {
	return fmt.Sprintf(`{"ts":%d,"duration":%d,"request":{"remote_ip":"::1","method":"GET","uri":"/"}}`+"\n", noon.Unix()+int64(end), duration)
}

func TestHowAFileMayBeSaved(t *testing.T) {
	log := common + "\n" + combined + "\n"
	encoder, _ := zstd.NewWriter(nil)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(log)
	want := readAll(open(t, log))
	for name, saved := range map[string]string{
		"no last newline": strings.TrimSpace(log), "CRLF": strings.ReplaceAll(log, "\n", "\r\n"), "a byte order mark": "\ufeff" + log, "UTF-16": utf16,
		"gzip": string(gzipped("\ufeff" + log)), "two gzips": string(gzipped(common+"\n")) + string(gzipped(combined)), "zstd": string(encoder.EncodeAll([]byte(log), nil)),
	} {
		if got := readAll(open(t, saved)); len(got) != 2 || !slices.Equal(got, want) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestLinesThatCannotBeReadAreCountedAndTheFirstShown(t *testing.T) {
	archive := gzipped(strings.Repeat(common+"\n", 5000))
	r := open(t, common+"\n\n"+strings.Repeat("x", 2*longestLine)+"\n"+common+"\n"+strings.Repeat(strings.Repeat("y", 99)+"\n", 9), string(archive[:len(archive)-30]))
	lines := readAll(r)
	count, first := r.Skipped()
	if len(lines) < 1000 || count != 11 || len(first) != 3 || first[0].Line != 3 || first[0].Reason != errTooLong.Error() || first[1].Line != 5 || len(first[1].Text) != shownCharacters {
		t.Errorf("%d lines, and %d skipped: %+v", len(lines), count, first)
	}
}

func TestFilesAreMergedAndLinesPutInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Two nodes have 2,000 requests a second between them, one has few, and the last file has been rolled.
	var logs [4]strings.Builder
	for i := range 160_000 {
		logs[i%2].WriteString(lineAt(i/2000+random.IntN(30), random.IntN(30)))
		if i%200 == 0 {
			logs[2].WriteString(lineAt(i/2000, 0))
			logs[3].WriteString(lineAt(i/200-5000, 0))
		}
	}
	wrongDate := lineAt(1e8, 0)
	r := open(t, wrongDate+logs[0].String(), logs[1].String(), logs[2].String(), logs[3].String())
	lines := readAll(r)
	if skipped, _ := r.Skipped(); len(lines) != 161_601 || !inOrder(lines) || skipped+r.Overdue > 0 {
		t.Errorf("%d lines, %d skipped and %d overdue; in order: %v", len(lines), skipped, r.Overdue, inOrder(lines))
	}
}

func TestWhatIsTooLateToBePutInOrder(t *testing.T) {
	var log strings.Builder
	const n = 2 * leastHeld
	for i := range n {
		log.WriteString(lineAt(i, 0))
	}
	log.WriteString(lineAt(n, n-7) + lineAt(5, 0))
	once := open(t, log.String())
	twice, err := NewTwiceReader([]Source{{"log", strings.NewReader(log.String())}}, wanted, func(int64) {})
	if err != nil {
		t.Fatal(err)
	}
	for r, overdue := range map[*Reader]int{once: 1, twice: 0} {
		lines := readAll(r)
		if skipped, first := r.Skipped(); len(lines) != n+1-overdue || !inOrder(lines) || skipped != 1 || first[0].Line != n+2 || r.Overdue != int64(overdue) {
			t.Errorf("%d lines, %d overdue, and skipped %+v", len(lines), r.Overdue, first)
		}
		if isThere := lines[8].Duration == (n-7)*time.Second; isThere != (r == twice) || cap(r.room) > 3*leastHeld {
			t.Errorf("the ninth request is %+v, and there is room for %d", lines[8], cap(r.room))
		}
	}
}

func TestLongLinesAreNotAllHeld(t *testing.T) {
	long := strings.Replace(lineAt(0, 0), `"/"`, `"/`+strings.Repeat("a", 8<<10)+`"`, 1)
	r := open(t, strings.Repeat(long, 4*batchSize))
	if r.Next(); len(r.files) == 0 || r.heldText > mostHeldText {
		t.Errorf("%d bytes are held", r.heldText)
	}
}
