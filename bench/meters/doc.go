// Package meters has the benchmarks of the meters, on a real Caddy and a real Redis:
//
//	go test -run '^$' -bench . -benchtime 1x ./bench/meters
//
// Each does a fixed amount of work, and reports its own figures.
package meters
