-- The key is a sorted set of slots, scored by the time at which each lapses.
-- Changes are written as they are made.

local slots = { writes_itself = true }

function slots.decode() end

local function count(s, now)
  if not s.count then
    s.count = redis.pcall('ZCOUNT', s.key, '(' .. digits(now), '+inf')
    if type(s.count) ~= 'number' then -- a key of another type
      redis.call('DEL', s.key)
      s.count = 0
    end
  end
  return s.count
end

function slots.look(s, limit, now)
  local used = count(s, now)
  return used, used >= limit.events and now + SECOND or 0, 0
end

function slots.charge(s, _, now, _, slot)
  local used = count(s, now)
  if not s.renewed then
    redis.call('ZREMRANGEBYSCORE', s.key, '-inf', digits(now))
  end
  s.count = used + redis.call('ZADD', s.key, digits(now + SLOT_TIME), digits(slot))
  if not s.renewed or used == 0 then
    redis.call('PEXPIREAT', s.key, expiry(now + SLOT_TIME))
  end
  s.renewed = true
  return slot, 0
end

function slots.refund(s, _, _, _, slot)
  redis.pcall('ZREM', s.key, digits(slot))
  s.count = nil
end

function slots.whole_at()
  return 0
end

return slots
