package redis

import (
	_ "embed"
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

var (
	//go:embed call.lua
	callSource string
	//go:embed book.lua
	bookSource string
	//go:embed leases.lua
	leasesSource string
	//go:embed queue.lua
	queueSource string
	//go:embed receipts.lua
	receiptsSource string
	//go:embed driver.lua
	driverSource string
)

type script struct{ text, hash string }

// The first line makes Redis refuse the whole script when it is read-only or out of
// memory, rather than fail halfway through its writes. A full server is sent the other one.
var (
	usualScript = newScript("#!lua\n")
	fullScript  = newScript("#!lua flags=allow-oom\n")
)

func newScript(firstLine string) *script {
	text := firstLine + algorithms.Lua() + wireConstants() +
		callSource + bookSource + leasesSource + queueSource + receiptsSource + driverSource
	return &script{text, goredis.NewScript(text).Hash()}
}

// wireConstants tells the script what wire.go writes and reply.go reads.
func wireConstants() string {
	ops := map[string]op{
		"RESERVE": opReserve, "JUDGE": opJudge, "PEEK": opPeek, "LOOK": opLook, "SETTLE": opSettle, "RENEW": opRenew,
		"RESET": opReset, "SYNC": opSync, "GIVE_UP": opGiveUp,
	}
	numbers := map[string]int64{
		"ITEM_SIZE": itemSize, "UNNAMED": reservedUnnamed, "UNHEARD": verdictUnheard, "MOVING": verdictMoving,
		"CROWDED": verdictCrowded, "LATE": verdictLate, "FAILED": verdictFailed, "DEFERRED": verdictDeferred,
		"MAX_WORK": maxCallWork, "LEASED_PART": store.LeasedPart, "SHARED_FROM": store.SharedFrom,
	}
	layouts := fmt.Sprintf("local CALL, LIMIT, EDGES, REQUEST, ITEM, REPORT, SPENT, RESULT, SNAPSHOT = %q, %q, %q, %q, %q, %q, %q, %q, %q\n",
		callLayout, limitLayout, edgesLayout, requestLayout, itemLayout, reportLayout, spendLayout, resultLayout, snapshotLayout)
	return algorithms.LuaConstants(ops) + algorithms.LuaConstants(numbers) + layouts
}
