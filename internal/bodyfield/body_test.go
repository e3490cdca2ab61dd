package bodyfield

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
)

// stream is a request body that records what was done to it.
type stream struct {
	source io.Reader
	taken  int
	closed bool
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.source.Read(p)
	s.taken += n
	return n, err
}

func (s *stream) Close() error {
	s.closed = true
	return nil
}

func requestWith(body io.ReadCloser, contentLength int64) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", http.NoBody)
	r.Body, r.ContentLength = body, contentLength
	return r
}

func TestReadHandsOnTheWholeStream(t *testing.T) {
	const chunked = -1
	tests := []struct {
		name          string
		size          int
		contentLength int64
		wantTaken     int
		wantErr       error
	}{
		{"small", 10, 10, 10, nil},
		{"empty and chunked", 0, chunked, 0, nil},
		{"largest", MaxSize, MaxSize, MaxSize, nil},
		{"largest and chunked", MaxSize, chunked, MaxSize, nil},
		{"declared too large", MaxSize + 1, MaxSize + 1, 0, errTooLarge},
		{"too large and chunked", 2 * MaxSize, chunked, MaxSize + 1, errTooLarge},
		{"larger than declared", 2 * MaxSize, 10, MaxSize + 1, errTooLarge},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			sent := strings.Repeat("0123456789", tt.size/10+1)[:tt.size]
			original := &stream{source: strings.NewReader(sent)}
			r := requestWith(original, tt.contentLength)

			// Two handlers on one route each call Read.
			for range 2 {
				body, err := Read(r)
				if !errors.Is(err, tt.wantErr) {
					t.Fatalf("error = %v, want %v", err, tt.wantErr)
				}
				if err == nil && string(body.Raw()) != sent {
					t.Error("Raw differs from what was sent")
				}
			}
			if original.taken != tt.wantTaken {
				t.Errorf("took %d bytes, want %d", original.taken, tt.wantTaken)
			}
			if r.ContentLength != tt.contentLength || len(r.Header) != 0 {
				t.Errorf("request changed: length %d, header %v", r.ContentLength, r.Header)
			}
			wantBody(t, r, sent)
			if original.closed {
				t.Error("the original was closed too early")
			}
			if err := r.Body.Close(); err != nil || !original.closed {
				t.Errorf("Close = %v, original closed = %v", err, original.closed)
			}
		})
	}
}

func TestReadLeavesAnAbsentBodyAlone(t *testing.T) {
	for _, absent := range []io.ReadCloser{nil, http.NoBody} {
		r := requestWith(absent, 0)
		r.URL.RawQuery = "email=a"
		wantValues(t, r, "email", "a")
		if r.Body != absent {
			t.Errorf("body %#v became %#v", absent, r.Body)
		}
	}
}

func TestReadBuffersOnce(t *testing.T) {
	r := post(formType, "email=a")
	first, second := mustRead(t, r), mustRead(t, r)
	if &first.Raw()[0] != &second.Raw()[0] {
		t.Error("the second Read made a copy")
	}
}

func TestReadDoesNotTrustTheDeclaredLength(t *testing.T) {
	r := requestWith(io.NopCloser(strings.NewReader("a")), MaxSize)
	if held := cap(mustRead(t, r).Raw()); held > 4096 {
		t.Errorf("holds %d bytes for a body of one", held)
	}
}

func TestReadRepeatsAFailureToTheNextHandler(t *testing.T) {
	// This reader fails once, and then carries on.
	r := requestWith(io.NopCloser(iotest.TimeoutReader(strings.NewReader("email=a"))), -1)
	if _, err := Read(r); !errors.Is(err, errInterrupted) {
		t.Fatalf("error = %v, want %v", err, errInterrupted)
	}
	got, err := io.ReadAll(r.Body)
	if string(got) != "email=a" || !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("next handler got %q, %v", got, err)
	}
}

func TestReadReportsAnOuterLimit(t *testing.T) {
	r := post(formType, "email=a")
	r.Body = http.MaxBytesReader(nil, r.Body, 5)
	if _, err := Read(r); !errors.Is(err, errOverOuterLimit) {
		t.Fatalf("error = %v, want %v", err, errOverOuterLimit)
	}
	var limit *http.MaxBytesError
	if got, err := io.ReadAll(r.Body); string(got) != "email" || !errors.As(err, &limit) {
		t.Errorf("next handler got %q, %v", got, err)
	}
}

func TestErrorStatusesAndCodes(t *testing.T) {
	tests := []struct {
		status int
		code   string
		errs   []*Error
	}{
		{413, "body_too_large", []*Error{errTooLarge, errOverOuterLimit}},
		{415, "unsupported_encoding", []*Error{errCompressed, errWideText, errCharset}},
		{400, "too_many_values", []*Error{errTooManyValues}},
		{400, "unreadable_body", []*Error{
			errInterrupted, errBrokenJSON, errTooDeep, errObjectValue, errBoundary, errBrokenMultipart, errTransferEncoding,
		}},
	}
	for _, tt := range tests {
		for _, err := range tt.errs {
			if err.Status != tt.status || err.Code != tt.code || err.Error() != err.Message {
				t.Errorf("got %+v, want %d %s", *err, tt.status, tt.code)
			}
		}
	}
}
