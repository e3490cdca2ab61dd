package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
)

// TLSServer speaks only TLS, and only to clients with a certificate from its CA.
type TLSServer struct {
	*Server
	// CAFile is the private CA that signed the server's and the client's certificate.
	CAFile string
	// CertFile and KeyFile are the client's.
	CertFile, KeyFile string
	// LocalhostCertFile and LocalhostKeyFile are the server's.
	LocalhostCertFile, LocalhostKeyFile string
}

// StartTLS returns a running server with a CA of its own.
func StartTLS(t testing.TB) *TLSServer {
	t.Helper()
	s := newServer(t, "tcp")
	ca := s.issue("ca", nil, &x509.Certificate{
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	server := s.issue("server", ca, &x509.Certificate{
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(host)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	client := s.issue("client", ca, &x509.Certificate{
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})

	s.tlsConfig = &tls.Config{
		ServerName:   host,
		RootCAs:      x509.NewCertPool(),
		Certificates: []tls.Certificate{{Certificate: [][]byte{client.cert.Raw}, PrivateKey: client.key}},
	}
	s.tlsConfig.RootCAs.AddCert(ca.cert)
	s.Addr = freeport.Addr(t)
	s.args = []string{
		"--port", "0",
		"--tls-port", portOf(s.Addr),
		"--tls-cert-file", server.certFile,
		"--tls-key-file", server.keyFile,
		"--tls-ca-cert-file", ca.certFile,
		"--tls-auth-clients", "yes",
	}
	s.Start()
	return &TLSServer{
		Server: s, CAFile: ca.certFile, CertFile: client.certFile, KeyFile: client.keyFile,
		LocalhostCertFile: server.certFile, LocalhostKeyFile: server.keyFile,
	}
}

type identity struct {
	cert              *x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
}

// issue signs template with issuer's key, or with its own if issuer is nil.
func (s *Server) issue(name string, issuer *identity, template *x509.Certificate) *identity {
	s.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.must(err)
	if issuer == nil {
		issuer = &identity{cert: template, key: key}
	}
	template.Subject = pkix.Name{CommonName: "redistest " + name}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(24 * time.Hour)

	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key)
	s.must(err)
	cert, err := x509.ParseCertificate(certDER)
	s.must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	s.must(err)
	return &identity{
		cert:     cert,
		key:      key,
		certFile: s.writeFile(name+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		keyFile:  s.writeFile(name+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
}

// writeFile puts a file in the server's directory and returns its path.
func (s *Server) writeFile(name string, content []byte) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	s.must(os.WriteFile(path, content, 0o600))
	return path
}
