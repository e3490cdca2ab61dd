-- The twin of account.go. An account is one table: the fields below, and those
-- of its algorithm. The verdicts, kinds and times are declared by lua.go.

-- A value starts with this header if the key is banned or has pending reservations:
-- a plus sign, the end of the ban, the pending units, and when they lapse.
local HEADER = '>Bddd'

-- Few accounts have a ban or pending reservations, so the rest share this table.
-- It keeps an account within eight fields, past which Lua would allocate again.
local UNMARKED = { banned_until = 0, pending = 0, pending_until = 0 }

local function mark(a, banned_until, pending, pending_until)
  a.marks = { banned_until = banned_until, pending = pending, pending_until = pending_until }
end

local function decode_account(key, algorithm, value, in_list)
  local a = { key = key, algorithm = algorithm, marks = UNMARKED, expires = false, last = nil }
  if #value >= HEADER_SIZE and byte(value) == HEADER_MARK then
    local _, banned_until, pending, pending_until = unpack(HEADER, value)
    if is_instant(banned_until + 1) and is_instant(pending + 1) and is_instant(pending_until + 1) then
      mark(a, banned_until, pending, pending_until)
      value = sub(value, HEADER_SIZE + 1)
    end
  end
  algorithm.decode(a, value, in_list)
  return a
end

local function encode_account(a)
  local marks = a.marks
  if marks.banned_until == 0 and marks.pending == 0 then
    return a.algorithm.encode(a)
  end
  return pack(HEADER, HEADER_MARK, marks.banned_until, marks.pending, marks.pending_until) .. a.algorithm.encode(a)
end

local function ban_until(a, instant)
  mark(a, instant, a.marks.pending, a.marks.pending_until)
end

-- Returns the verdict, used, pending, wait and ban.
local function look(a, limit, now, cost)
  local fits = cost <= limit.max_cost
  local used, retry_at, turn_at = a.algorithm.look(a, limit, now, fits and cost or 0)
  local marks = a.marks
  local pending = now < marks.pending_until and marks.pending or 0
  local ban = marks.banned_until > now and limit.ban > 0 and marks.banned_until - now or 0
  local without_pending = used - pending + cost

  if not fits then
    return TOO_COSTLY, used, pending, 0, ban
  elseif ban > 0 then
    return REFUSED, used, pending, math.max(ban, retry_at - now), ban
  elseif retry_at > 0 then
    local only_pending_refuse = pending > 0 and without_pending <= limit.capacity
    return only_pending_refuse and BUSY or REFUSED, used, pending, retry_at - now, 0
  elseif limit.awaits_pending and used + cost > limit.quota and without_pending <= limit.quota then
    return BUSY, used, pending, 0, 0
  end
  return ALLOWED, used, pending, turn_at > now and turn_at - now or 0, 0
end

local function earns_ban(limit, used, pending)
  return not limit.metered or used - pending >= limit.capacity
end

local function settle(a, limit, now, cost, amount, ticket)
  if limit.reserves == PENDING then
    local marks = a.marks
    local pending = now < marks.pending_until and math.max(0, marks.pending - cost) or 0
    mark(a, marks.banned_until, pending, marks.pending_until)
  end
  if amount < cost then
    return a.algorithm.refund(a, limit, now, cost - amount, ticket)
  end
  local extra = amount > cost and math.min(amount - cost, MAX_USAGE - a.algorithm.look(a, limit, now, 0)) or 0
  if extra > 0 then
    a.algorithm[ticket == 0 and 'charge' or 'surcharge'](a, limit, now, extra, ticket)
  end
end

local function renew(a, limit, now, ticket)
  local marks = a.marks
  if limit.reserves == SLOT then
    a.algorithm.charge(a, limit, now, 1, ticket)
  elseif marks.pending > 0 and now < marks.pending_until then
    mark(a, marks.banned_until, marks.pending, now + PENDING_TIME)
  end
end
