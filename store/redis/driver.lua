-- Runs a batch of requests, in order, at one instant. Each key is read once and
-- written once. wire.go builds the arguments and reads the reply, and script.go
-- declares its layouts and opcodes here.
--
--   ARGV[1]  the time in microseconds, or empty for the server's
--   ARGV[2]  the limits that the batch uses
--   ARGV[3]  the requests, each followed by its items
--
-- The reply is the time, then a result for each item.

local now = tonumber(ARGV[1])
if not now then
  local time = redis.call('TIME')
  now = time[1] * 1e6 + time[2]
end

local limits = {}
do
  local packed, position = ARGV[2], 1
  while position <= #packed do
    local name, events, window, quota, capacity, max_cost, max_wait, ban, reserves, awaits_pending, after = unpack(LIMIT, packed, position)
    limits[#limits + 1] = {
      algorithm = algorithm_named(name), events = events, window = window, quota = quota, capacity = capacity,
      max_cost = max_cost, max_wait = max_wait, ban = ban, reserves = reserves, awaits_pending = awaits_pending == 1,
    }
    position = after
  end
end

-- MGET answers nil for a key of any other type, so a stray one counts as unused
-- and is replaced by the first write.
local values = redis.call('MGET', spread(KEYS))
local accounts = {}

local function open(index, algorithm)
  local value, in_list = values[index], false
  if not value and algorithm.may_be_list then
    value = redis.pcall('LINDEX', KEYS[index], '-1')
    in_list = type(value) == 'string'
    value = in_list and value
  end
  accounts[index] = decode_account(KEYS[index], algorithm, value or '', in_list)
  return accounts[index]
end

local function forget(a)
  local fresh = decode_account(a.key, a.algorithm, '')
  for field in pairs(a) do
    a[field] = nil
  end
  for field, value in pairs(fresh) do
    a[field] = value
  end
  redis.call('DEL', a.key)
end

-- Notes a change, and returns the time until the quota is whole.
local function changed(a, whole_at)
  local banned_until = a.marks.banned_until
  a.expires = whole_at > banned_until and whole_at or banned_until
  if a.expires <= now then
    if a.algorithm.writes_itself then
      a.expires = false
    else
      forget(a)
    end
  end
  return whole_at > now and whole_at - now or 0
end

-- Applies an op that needs no verdict.
local function update(op, a, limit, kept, cost, ticket, age, ban)
  if op == SETTLE then
    keep(a, limit, now, cost)
    if not kept then
      a.algorithm.refund(a, limit, now, cost, ticket)
    end
  elseif op == RENEW then
    renew(a, limit, now, ticket)
  elseif op == RECORD then
    record(a, limit, now, cost, age, ban)
  elseif op == RESET then
    return forget(a)
  end
  changed(a, a.algorithm.whole_at(a, limit))
end

local requests, reply, scratch = ARGV[3], { pack('<d', now) }, {}

local function run(op, count, position, answered)
  local admitted, decides = op == RESERVE, op == RESERVE or op == JUDGE
  for i = 1, count do
    local key, limit, dry_run, kept, cost, ticket, age, ban = unpack(ITEM, requests, position + (i - 1) * ITEM_SIZE)
    limit = limits[limit]
    local a = accounts[key] or open(key, limit.algorithm)
    if not decides and op ~= PEEK then
      update(op, a, limit, kept == 1, cost, ticket, age, ban)
    end
    local c = scratch[i] or { account = a, limit = 0, cost = 0, ticket = 0, verdict = 0, used = 0, pending = 0, wait = 0, ban = 0 }
    scratch[i], c.account, c.limit, c.cost, c.ticket = c, a, limit, cost, ticket
    c.verdict, c.used, c.pending, c.wait, c.ban = look(a, limit, now, cost)
    if c.verdict ~= ALLOWED and dry_run == 0 then
      admitted = false
    end
  end

  for i = 1, count do
    local c = scratch[i]
    local a, limit = c.account, c.limit
    if admitted and c.verdict == ALLOWED then
      local ticket, whole_at = a.algorithm.charge(a, limit, now, c.cost, c.ticket)
      if limit.reserves == PENDING then
        c.pending = c.pending + c.cost
        mark(a, a.marks.banned_until, c.pending, now + PENDING_TIME)
      end
      reply[answered + i] = pack(RESULT, ALLOWED, 1, ticket, c.used + c.cost, c.pending, c.wait, changed(a, whole_at), 0)
    else
      local whole_at = a.algorithm.whole_at(a, limit)
      if decides and c.verdict == REFUSED and limit.ban > 0 and c.ban == 0 then
        c.ban, c.wait = limit.ban, math.max(c.wait, limit.ban)
        ban_until(a, now + limit.ban)
        changed(a, whole_at)
      end
      reply[answered + i] = pack(RESULT, c.verdict, 0, 0, c.used, c.pending, c.wait, math.max(0, whole_at - now), c.ban)
    end
  end
end

do
  local position = 1
  while position <= #requests do
    local op, count, deadline
    op, count, deadline, position = unpack(REQUEST, requests, position)
    local answered = #reply
    local late = deadline > 0 and now > deadline
    -- One damaged key must not fail the requests that share its batch.
    if late or not pcall(run, op, count, position, answered) then
      for i = 1, count do
        reply[answered + i] = pack(RESULT, late and LATE or FAILED, 0, 0, 0, 0, 0, 0, 0)
      end
    end
    position = position + count * ITEM_SIZE
  end
end

for i = 1, #KEYS do
  local a = accounts[i]
  if a and a.expires then
    if a.algorithm.may_be_list then
      a.algorithm.before_save(a)
    end
    local value = encode_account(a)
    if a.algorithm.may_be_list and a.algorithm.save_list(a, value) then
      redis.call('PEXPIREAT', a.key, expiry(a.expires))
    else
      redis.call('SET', a.key, value, 'PXAT', expiry(a.expires))
    end
  end
end

return table.concat(reply)
