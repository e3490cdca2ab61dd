// Package replay times "caddy rate-limit replay" on generated logs, which take up to 8 GB of the temporary directory:
//
//	go test -run '^$' -bench . -benchtime 1x -timeout 1h ./bench/replay
package replay
