package buffer

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

const chunked = -1

// An upload is a request whose client the test plays. It is its own connection.
type upload struct {
	http.ResponseWriter
	*io.PipeWriter
	request *http.Request
	body    *Body
	loaded  chan error
}

func (u *upload) Write(p []byte) (int, error) { return u.PipeWriter.Write(p) }

func (u *upload) SetReadDeadline(time.Time) error { return u.CloseWithError(os.ErrDeadlineExceeded) }

func address(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }

func requestWith(body io.Reader, length int64) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", body)
	r.ContentLength = length
	return r
}

// begin sends that many bytes of a body of the given size, and loads it.
func begin(t *testing.T, pool *Pool, client, size, sent int) *upload {
	reader, writer := io.Pipe()
	u := &upload{PipeWriter: writer, request: requestWith(reader, int64(size)), loaded: make(chan error, 1)}
	u.body = pool.Attach(u.request, address(client))
	go func() {
		if _, _ = writer.Write(make([]byte, sent)); sent == size {
			_ = writer.Close()
		}
	}()
	go func() {
		_, err := u.body.Load(u, u.request, MaxSize)
		if u.loaded <- err; err != nil {
			u.body.Release()
		}
	}()
	t.Cleanup(func() { _ = writer.Close() })
	synctest.Wait()
	return u
}

// ends wants the load to end like this, that long from now.
func (u *upload) ends(t *testing.T, want error, after time.Duration) {
	t.Helper()
	began := time.Now()
	if err := <-u.loaded; !errors.Is(err, want) || (time.Since(began)-after).Abs() > checkInterval {
		t.Errorf("%v after %v, want %v after %v", err, time.Since(began), want, after)
	}
}

func TestNextHandlerGetsEveryByte(t *testing.T) {
	const large = 32 * MaxSize
	for _, tt := range []struct{ size, length, most int64 }{
		{10, 10, MaxSize},
		{0, chunked, MaxSize},
		{FreeSize + 1, chunked, MaxSize},
		{MaxSize, MaxSize, MaxSize},
		{MaxSize, chunked, MaxSize},
		{MaxSize + 1, MaxSize + 1, MaxSize},
		{2 * MaxSize, chunked, MaxSize},
		{2 * MaxSize, 10, MaxSize},
		{large, large, large},
		{large, chunked, large},
		{large + 1, chunked, large},
	} {
		sent := strings.Repeat("0123456789", int(tt.size/10+1))[:tt.size]
		pool, r := NewPool(), requestWith(iotest.HalfReader(strings.NewReader(sent)), tt.length)
		for range 2 { // two handlers on one route
			if data, err := pool.Attach(r, address(1)).Load(nil, r, tt.most); IsTooLarge(err) != (tt.size > tt.most) || !IsTooLarge(err) && string(data) != sent {
				t.Errorf("%+v: %d bytes, %v", tt, len(data), err)
			}
		}
		got, err := io.ReadAll(r.Body)
		if held := len(pool.shares) + len(pool.large.shares); string(got) != sent || err != nil || held > 0 {
			t.Errorf("%+v: the next handler got %d bytes and %v, and %d shares are held", tt, len(got), err, held)
		}
	}
}

func TestLargeBodiesHaveAShareAndLeaveRoomForSmallOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const large = 32 * MaxSize
		pool, text := NewPool(), strings.Repeat("x", large)
		load := func(client, size int) error {
			r := requestWith(strings.NewReader(text[:size]), int64(size))
			_, err := pool.Attach(r, address(client)).Load(nil, r, large)
			return err
		}
		for i, want := range []error{nil, nil, errShareFull} {
			if err := load(1, large); !errors.Is(err, want) {
				t.Errorf("body %d: %v, want %v", i+1, err, want)
			}
		}
		if err := errors.Join(load(2, large), load(1, MaxSize)); err != nil {
			t.Error(err)
		}
	})
}

func TestFailureIsRepeatedToTheNextHandler(t *testing.T) {
	for want, source := range map[error]io.Reader{
		errInterrupted:    iotest.TimeoutReader(strings.NewReader("email")), // it fails once, and then carries on
		errOverOuterLimit: http.MaxBytesReader(nil, io.NopCloser(strings.NewReader("email=a")), 5),
	} {
		r := requestWith(source, chunked)
		if _, err := NewPool().Attach(r, address(1)).Load(nil, r, MaxSize); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		if got, err := io.ReadAll(r.Body); string(got) != "email" || err == nil {
			t.Errorf("the next handler got %q, %v", got, err)
		}
	}
}

func TestSlowBodyPassesAndAStalledOneDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool()
		begin(t, pool, 1, MaxSize, MaxSize-1).ends(t, errTooSlow, maxLag)

		slow := begin(t, pool, 1, 200<<10, 0)
		for range 10 {
			time.Sleep(15 * time.Second)
			_, _ = slow.Write(make([]byte, 20<<10))
		}
		_ = slow.Close()
		slow.ends(t, nil, 0)
	})
}

func TestOneClientGetsOnlyItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool()
		var held []*upload
		for range shareSize / MaxSize {
			held = append(held, begin(t, pool, 1, MaxSize, MaxSize))
		}
		begin(t, pool, 1, MaxSize, MaxSize).ends(t, errShareFull, roomPatience)
		begin(t, pool, 1, FreeSize, FreeSize).ends(t, nil, 0)
		begin(t, pool, 2, MaxSize, MaxSize).ends(t, nil, 0)

		next := begin(t, pool, 1, MaxSize, MaxSize)
		time.AfterFunc(3*time.Second, func() { _, _ = io.Copy(io.Discard, held[0].body) })
		next.ends(t, nil, 3*time.Second)
	})
}

func TestStalledBodiesMakeWayInAFullPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool()
		for client := range poolSize / MaxSize {
			begin(t, pool, client, MaxSize, MaxSize-1)
		}
		begin(t, pool, 99, MaxSize, MaxSize).ends(t, nil, crowdedLag+checkInterval)
	})
}

func TestFullPoolRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool()
		for client := range poolSize / MaxSize {
			begin(t, pool, client, MaxSize, MaxSize)
		}
		begin(t, pool, 99, MaxSize, MaxSize).ends(t, errPoolFull, roomPatience)
	})
}

func TestReadingAheadWithoutRoomLosesNothing(t *testing.T) {
	pool, sent := NewPool(), strings.Repeat("x", MaxSize)
	for i := range 26 {
		r := requestWith(strings.NewReader(sent), MaxSize)
		body := pool.Attach(r, address(1))
		body.Keep()
		<-body.ReadAheadForWhole()
		got, _ := io.ReadAll(r.Body)
		if whole, err := body.Whole(MaxSize); string(got) != sent || err != nil || (whole != nil) != (i < 24) {
			t.Errorf("body %d: %d bytes passed and %d were kept, %v", i, len(got), len(whole), err)
		}
	}
}

func TestReadingAheadLeavesHalfThePoolToKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, read := NewPool(), 0
		for client := range 20 {
			r := requestWith(strings.NewReader(strings.Repeat("x", 4*MaxSize)), 4*MaxSize)
			body := pool.Attach(r, address(client))
			body.ReadAhead()
			if synctest.Wait(); !body.Unread() {
				read++
			}
		}
		if read != 8 {
			t.Errorf("%d bodies of 4 MiB were read ahead, want 8", read)
		}
		for client := range 32 {
			begin(t, pool, 100+client, MaxSize, MaxSize).ends(t, nil, 0)
		}
	})
}
