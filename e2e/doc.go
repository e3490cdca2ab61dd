// Package e2e has the black-box tests. They start real Caddy and Redis processes
// on loopback, and see only what an operator or a client would.
package e2e
