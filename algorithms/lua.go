package algorithms

import (
	"embed"
	"fmt"
	"strings"
)

//go:embed *.lua
var luaFiles embed.FS

// Lua returns the algorithms as the first part of a Redis script. A file runs
// only when algorithm_named asks for it, so a call pays for what it uses.
func Lua() string {
	var script strings.Builder
	script.WriteString(luaFile("arithmetic") + luaFile("registry"))
	for _, algorithm := range All {
		fmt.Fprintf(&script, "sources.%s = function()\n%send\n", algorithm.Name, luaFile(algorithm.Name))
	}
	script.WriteString(luaFile("account"))
	return script.String()
}

func luaFile(name string) string {
	source, err := luaFiles.ReadFile(name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(source)
}
