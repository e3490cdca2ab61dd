package algorithms

// SlotTime is how long a slot stays taken unless its holder renews it, and so
// how long a dead node keeps its slots.
const SlotTime = 20 * Second

// concurrency admits Events requests at once. Each holds a slot, named by a
// ticket of the caller's choice, so that taking or freeing it twice is harmless.
type concurrency struct {
	slots           map[Ticket]Micros // when each lapses
	soonest, latest Micros            // bounds on those times

	// In a copy, these are the slots that the shared store reported and other nodes hold.
	foreign      int64
	foreignUntil Micros
}

func (c *concurrency) foreignAt(now Micros) int64 {
	if now >= c.foreignUntil {
		return 0
	}
	return c.foreign
}

func (c *concurrency) look(l *Limit, now Micros, _ int64) view {
	v := view{used: int64(len(c.slots)) + c.foreignAt(now)}
	if now >= c.soonest {
		for _, lapse := range c.slots {
			if lapse <= now {
				v.used--
			}
		}
	}
	if v.used >= l.Events {
		v.retryAt = now + Second // nobody knows when a request will end
	}
	return v
}

func (c *concurrency) charge(_ *Limit, now Micros, cost int64, slot Ticket) Ticket {
	lapse := now + SlotTime
	c.latest = max(c.latest, lapse)
	if slot == 0 {
		c.foreign, c.foreignUntil = c.foreignAt(now)+cost, lapse
		return 0
	}
	if now >= c.soonest {
		c.dropLapsed(now)
	}
	if c.slots == nil {
		c.slots = make(map[Ticket]Micros)
	}
	c.slots[slot], c.soonest = lapse, min(c.soonest, lapse)
	return slot
}

func (c *concurrency) dropLapsed(now Micros) {
	c.soonest = c.latest
	for slot, lapse := range c.slots {
		if lapse <= now {
			delete(c.slots, slot)
		} else {
			c.soonest = min(c.soonest, lapse)
		}
	}
}

func (c *concurrency) refund(_ *Limit, _ Micros, _ int64, slot Ticket) { delete(c.slots, slot) }

// A slot has no amount.
func (*concurrency) surcharge(*Limit, Micros, int64, Ticket) {}

func (c *concurrency) shed(_ *Limit, _ Micros, units int64) { c.foreign = max(0, c.foreign-units) }

func (c *concurrency) wholeAt(*Limit) Micros {
	if len(c.slots) == 0 && c.foreign == 0 {
		return 0
	}
	return c.latest
}
