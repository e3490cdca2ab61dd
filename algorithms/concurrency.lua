-- The key is a sorted set of leases, scored by the time at which each lapses.
-- Changes are written as they are made.

local LEASE_TIME, SECOND = 20e6, 1e6
local slots = { leased = true }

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

function slots.charge(s, _, now, _, lease)
  local used = count(s, now)
  if not s.renewed then
    redis.call('ZREMRANGEBYSCORE', s.key, '-inf', digits(now))
  end
  s.count = used + redis.call('ZADD', s.key, digits(now + LEASE_TIME), digits(lease))
  if not s.renewed or used == 0 then
    redis.call('PEXPIREAT', s.key, expiry(now + LEASE_TIME))
  end
  s.renewed = true
  return lease, 0
end

function slots.refund(s, _, _, _, lease)
  redis.pcall('ZREM', s.key, digits(lease))
  s.count = nil
end

function slots.whole_at()
  return 0
end

return slots
