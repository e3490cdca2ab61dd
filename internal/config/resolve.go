package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddysluice/caddy-sluice/store/redis"
)

// Resolve fills in placeholders and reads files. It returns nil for memory, as s may be.
func (s *Store) Resolve() (*redis.Config, error) {
	if s == nil {
		return nil, nil
	}
	c := s.settings()
	if err := expand(&c.URL); err != nil {
		return nil, fmt.Errorf("%w: set it to a Redis URL, or to memory", err)
	}
	c.URL = strings.TrimSpace(c.URL)
	if isMemory(c.URL) {
		return nil, nil
	}

	err := expand(&c.Password, &c.Prefix, &c.SentinelMaster, &c.SentinelUser, &c.SentinelPassword)
	for i := range c.Addresses {
		err = errors.Join(err, expand(&c.Addresses[i]))
	}
	if s.TLSCA != "" {
		err = errors.Join(err, readPEM("tls_ca", s.TLSCA, &c.CA))
	}
	if pair := s.TLSClientAuth; pair != nil {
		err = errors.Join(err, readPEM("tls_client_auth", pair.Cert, &c.Certificate), readPEM("tls_client_auth", pair.Key, &c.CertificateKey))
	}
	return c, err
}

// expand leaves unknown placeholders alone: they may be part of a password.
func expand(values ...*string) (err error) {
	for _, value := range values {
		if *value, err = caddy.NewReplacer().ReplaceOrErr(*value, true, false); err != nil {
			return err
		}
	}
	return nil
}

func readPEM(option, path string, into *[]byte) error {
	err := expand(&path)
	if err == nil && strings.Contains(path, "-----BEGIN") {
		err = errors.New("give the path of the file, not its content")
	}
	if err == nil {
		*into, err = os.ReadFile(path)
	}
	return Within(option, err)
}
