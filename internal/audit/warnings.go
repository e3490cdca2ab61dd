package audit

import "go.uber.org/zap"

// Warnings are those of one config. Each is logged once, though one site on two ports
// is two servers.
type Warnings struct {
	log   *zap.Logger
	given map[warning]bool
}

type warning struct{ zone, message string }

// NewWarnings returns none yet.
func NewWarnings(log *zap.Logger) *Warnings { return &Warnings{log, map[warning]bool{}} }

// Warn takes "" for a warning that is about no zone.
func (w *Warnings) Warn(zone, message, fix string) {
	if w.given[warning{zone, message}] {
		return
	}
	w.given[warning{zone, message}] = true
	zoneField := zap.Skip()
	if zone != "" {
		zoneField = zap.String("zone", zone)
	}
	w.log.Warn(message, zoneField, zap.String("fix", fix))
}
