package redis

import (
	_ "embed"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

//go:embed driver.lua
var driver string

// The first line makes Redis refuse the whole script when it is read-only or
// out of memory, rather than fail halfway through its writes.
var (
	script     = "#!lua\n" + algorithms.Lua() + wireConstants() + driver
	scriptHash = goredis.NewScript(script).Hash()
)

// wireConstants tells the driver what wire.go writes and reads.
func wireConstants() string {
	ops := map[string]op{
		"RESERVE": opReserve, "JUDGE": opJudge, "PEEK": opPeek, "SETTLE": opSettle, "RENEW": opRenew, "RECORD": opRecord, "RESET": opReset,
	}
	numbers := map[string]int64{"ITEM_SIZE": itemSize, "LATE": verdictLate, "FAILED": verdictFailed}
	layouts := "local LIMIT, REQUEST, ITEM, RESULT = '" + limitLayout + "', '" + requestLayout + "', '" + itemLayout + "', '" + resultLayout + "'\n"
	return algorithms.LuaConstants(ops) + algorithms.LuaConstants(numbers) + layouts
}
