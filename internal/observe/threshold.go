package observe

import (
	"encoding/binary"
	"time"

	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/store"
)

const thresholdEvent = "rate_limit_threshold"

// reportThresholds tells of each notify_at that a key has reached, unless some node already has.
func (ob *Observer) reportThresholds(at time.Time, answer decide.Answer) {
	result := answer.Result
	used, quota := result.Used-result.Pending, result.Limit.Quota()
	for _, percent := range answer.Zone.NotifyAt {
		if used*100 < quota*int64(percent) {
			if result.MayLag {
				ob.recheckLater(at, answer)
			}
			return
		}
		if !ob.backend.IsFirst(noticeOf(at, answer, percent)) {
			continue
		}
		zone, name, key := answer.Zone, answer.Name.String(), zap.Skip()
		if ob.logsKeys {
			key = clientText("key", name)
		}
		ob.zones[zone.Index].log.threshold(percent, used, quota, key)
		if ob.events.ShouldEmit(thresholdEvent) {
			data := map[string]any{
				"zone": zone.Name, "percent": int(percent), "used": used, "limit": quota, "reset": result.Reset.Duration(),
				"key": name, "values": answer.Name.Values(), "dry_run": zone.DryRun,
			}
			if zone.Unit == config.Money {
				data["used"], data["limit"] = zone.Unit.Number(used), zone.Unit.Number(quota)
			}
			ob.events.Emit(ob.ctx, thresholdEvent, data)
		}
	}
}

// noticeOf returns a limit of one notice in the key's window. The store then makes it once
// in the fleet, as it does any limit.
func noticeOf(at time.Time, answer decide.Answer, percent config.Percent) store.Check {
	result, salt := answer.Result, uint64(percent)
	if limit := result.Limit; limit.Calendar != nil {
		// Only the account knows where its window ends, since the day may have moved.
		end := limit.NearestEdge(algorithms.Micros(at.UnixMicro()) + result.Reset)
		salt |= uint64(end/limit.Alignment()) << 8
	}
	notice := store.Check{Zone: &answer.Zone.Notices, Key: result.Key, Limit: answer.Zone.NoticeLimit, Cost: 1}
	binary.LittleEndian.PutUint64(notice.Key[8:], binary.LittleEndian.Uint64(notice.Key[8:])^salt)
	return notice
}
