package explain

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
)

const mostTimes, longestDuration = 1_000_000, time.Hour

// Options are the command's. Those of the request are as curl has them.
type Options struct {
	Method        string
	Headers, Data []string
	IP            string
	// Set has "placeholder=value" for what plugins would set.
	Set []string

	Times  int
	AtOnce bool
	// Status is what a backend answers, after Duration.
	Status   int
	Duration time.Duration
}

// A Request is what is to be sent. Its Host is empty if only a path was given.
type Request struct {
	*http.Request
	ip   netip.Addr
	body []byte
	set  map[string]string
}

// Parse checks the options, and takes a URL or a path.
func (o *Options) Parse(target string) (*Request, error) {
	r := &Request{ip: address.Parse(strings.TrimSpace(o.IP))}
	switch {
	case !r.ip.IsValid():
		return nil, fmt.Errorf("--ip: %q is no IP address", o.IP)
	case o.Times < 1 || o.Times > mostTimes:
		return nil, fmt.Errorf("--times must be from 1 to %d", mostTimes)
	case o.Duration < 0 || o.Duration > longestDuration:
		return nil, fmt.Errorf("--duration must be from 0s to %v", longestDuration)
	case o.Status < http.StatusOK || o.Status > 599:
		return nil, errors.New("--status must be from 200 to 599")
	}
	u, err := parseURL(strings.TrimSpace(target))
	if err != nil {
		return nil, err
	}
	r.Request = &http.Request{Method: http.MethodGet, URL: u, Host: u.Host, Header: http.Header{}}
	if u.User != nil {
		password, _ := u.User.Password()
		r.SetBasicAuth(u.User.Username(), password)
		u.User = nil
	}
	if err := cmp.Or(r.addHeaders(o.Headers), r.addBody(o.Data), r.addPlaceholders(o.Set)); err != nil {
		return nil, err
	}
	r.Method = cmp.Or(strings.ToUpper(strings.TrimSpace(o.Method)), r.Method)
	if !httpguts.ValidHeaderFieldName(r.Method) {
		return nil, fmt.Errorf("-X: %q is no method", o.Method)
	}
	return r, nil
}

// parseURL keeps the text out of its error, since that may have a password.
func parseURL(text string) (*url.URL, error) {
	if scheme, _, found := strings.Cut(text, "://"); !found || strings.ContainsAny(scheme, "/?") {
		text = "any://" + text
	}
	u, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"any", "http", "https"}, u.Scheme) {
		return nil, errors.New("the URL cannot be read: write one such as https://example.com/login, or only a path")
	}
	u.Fragment, u.Path = "", cmp.Or(u.Path, "/")
	if u.Scheme == "any" {
		u.Scheme = ""
	}
	return u, nil
}

// addHeaders names a bad header by its number, since it may be a credential.
func (r *Request) addHeaders(headers []string) error {
	for i, header := range headers {
		name, value, found := strings.Cut(header, ":")
		name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		switch {
		case !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return fmt.Errorf(`-H: header %d cannot be read: write it as "Name: value"`, i+1)
		case name == "Host":
			r.Host = value
		case value != "":
			r.Header.Add(name, value)
		}
	}
	return nil
}

// addPlaceholders names a bad pair by its number, since it may be a credential.
func (r *Request) addPlaceholders(pairs []string) error {
	r.set = map[string]string{}
	for i, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		name = strings.Trim(name, "{} ")
		if !found || name == "" {
			return fmt.Errorf("--set: value %d cannot be read: write it as http.auth.user.id=ann", i+1)
		}
		r.set[name] = strings.TrimSpace(value)
	}
	return nil
}

func (r *Request) addBody(data []string) (err error) {
	parts := make([][]byte, len(data))
	for i, text := range data {
		parts[i] = []byte(text)
		if text == "@-" {
			parts[i], err = io.ReadAll(os.Stdin)
		} else if path, isFile := strings.CutPrefix(text, "@"); isFile {
			parts[i], err = os.ReadFile(path)
		}
		if err != nil {
			return fmt.Errorf("-d: %w", err)
		}
	}
	r.body = bytes.Join(parts, []byte("&"))
	if len(data) > 0 {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", cmp.Or(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded"))
		r.Header.Set("Content-Length", fmt.Sprint(len(r.body)))
	}
	return nil
}

// fill makes the request as a server would get it.
func (r *Request) fill(into *http.Request) {
	u := *r.URL
	u.Scheme, u.Host = "", ""
	into.Method, into.Host = r.Method, r.Host
	into.URL, into.RequestURI = &u, u.RequestURI()
	into.Proto, into.ProtoMajor, into.ProtoMinor = "HTTP/1.1", 1, 1
	into.RemoteAddr = netip.AddrPortFrom(r.ip, 1).String()
	into.Header = r.Header.Clone()
	into.Body, into.ContentLength = io.NopCloser(bytes.NewReader(r.body)), int64(len(r.body))
	if r.URL.Scheme == "https" {
		into.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
}
