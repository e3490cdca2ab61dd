// Command caddy is Caddy with its standard modules and Sluice built in.
package main

import (
	_ "time/tzdata"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddysluice/caddy-sluice"
)

func main() {
	caddycmd.Main()
}
