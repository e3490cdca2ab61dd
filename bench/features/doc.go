// Package features times each feature as a user meets it, on a real Caddy and a real Redis:
//
//	go test -run '^$' -bench . -benchtime 1x ./bench/features
//
// Each benchmark does a fixed amount of work, and reports its own figures.
package features
