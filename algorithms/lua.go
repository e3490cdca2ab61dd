package algorithms

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"
)

//go:embed *.lua
var luaFiles embed.FS

// Lua returns the algorithms as the first part of a Redis script. A file runs
// only when algorithm_named asks for it, so a call pays for what it uses.
func Lua() string {
	var script strings.Builder
	script.WriteString(LuaConstants(map[string]Verdict{"ALLOWED": Allowed, "REFUSED": Refused, "BUSY": Busy, "TOO_COSTLY": TooCostly, "LEASED": Leased}))
	script.WriteString(LuaConstants(map[string]Kind{"PENDING": Pending, "SLOT": Slot}))
	script.WriteString(LuaConstants(map[string]Micros{"SECOND": Second, "PENDING_TIME": pendingTime, "SLOT_TIME": SlotTime, "HUGE": huge, "GRAINS": grains}))
	script.WriteString(LuaConstants(map[string]int64{"HEADER_MARK": headerMark, "HEADER_SIZE": headerSize, "MAX_EVENTS": MaxEvents, "MAX_USAGE": maxUsage, "WIDE_LOG": wideLog}))
	script.WriteString(luaFile("arithmetic") + luaFile("registry"))
	for _, algorithm := range All {
		fmt.Fprintf(&script, "sources.%s = function(wide)\n%send\n", algorithm.Name, luaFile(algorithm.Name))
	}
	script.WriteString(luaFile("account") + luaFile("journal"))
	return script.String()
}

// LuaConstants declares Go's values to a script, so that no Lua file has a copy of
// one. The order is fixed, since Redis knows a script by its hash.
func LuaConstants[T ~uint8 | ~int64](constants map[string]T) string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		fmt.Fprintf(&lines, "local %s = %d\n", name, constants[name])
	}
	return lines.String()
}

func luaFile(name string) string {
	source, err := luaFiles.ReadFile(name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(source)
}
