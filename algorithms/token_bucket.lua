local LAYOUT, SIZE = '>dddI4', 28 -- last, tokens, fraction, rate
local WIDE, WIDE_SIZE = '>dddd', 32
local bucket = {}

function bucket.decode(b, value)
  if #value == SIZE or #value == WIDE_SIZE then
    local last, tokens, fraction, rate = unpack(#value == SIZE and LAYOUT or WIDE, value)
    if is_instant(last) and tokens >= 0 and tokens < HUGE and fraction >= 0 and fraction < HUGE and rate <= MAX_EVENTS then
      b.last, b.tokens, b.fraction, b.rate = last, tokens, fraction, rate
      return
    end
  end
  b.last, b.tokens, b.fraction, b.rate = 0, 0, 0, 0
end

function bucket.encode(b)
  return pack(b.rate >= NARROW and WIDE or LAYOUT, b.last, b.tokens, b.fraction, b.rate)
end

local function subtract(b, limit, tokens, fraction)
  tokens, fraction = b.tokens - tokens, b.fraction - fraction
  if fraction < 0 then
    tokens, fraction = tokens - 1, fraction + limit.window
  end
  if tokens < 0 then
    return 0, 0
  end
  return tokens, fraction
end

local function at(b, limit, now)
  local rate = b.rate > limit.events and b.rate or limit.events
  if now <= b.last then
    return b.last, b.tokens, b.fraction, rate
  end
  -- A debt that is long paid needs no exact arithmetic.
  if (now - b.last) * rate > 2 * (b.tokens + 1) * limit.window then
    return now, 0, 0, rate
  end
  local tokens, fraction = subtract(b, limit, mul_div(now - b.last, rate, limit.window))
  return now, tokens, fraction, rate
end

local function refill_time(limit, tokens, fraction, rate)
  local span, remainder = mul_div(tokens, limit.window, rate)
  span = span + ceil_div(remainder + fraction, rate)
  return span < HUGE and span or HUGE
end

function bucket.look(b, limit, now, cost)
  local last, tokens, fraction, rate = at(b, limit, now)
  local used, room = fraction > 0 and tokens + 1 or tokens, limit.capacity - cost
  if used <= room then
    return used, 0, 0
  end
  return used, last + refill_time(limit, tokens - room, fraction, rate), 0
end

function bucket.charge(b, limit, now, cost)
  local last, tokens, fraction = at(b, limit, now)
  b.last, b.tokens, b.fraction, b.rate = last, tokens + cost, fraction, limit.events
  local whole_at = last + refill_time(limit, tokens + cost, fraction, limit.events)
  return whole_at, whole_at
end

-- A bucket does not remember how much refill it had to spare. Leased units get none of
-- it, so that nothing passes beyond the limit. Those of an outage get all of it, so
-- that nobody is refused for what is long paid.
function bucket.backdate(b, limit, spends, leased)
  local alone = { last = 0, tokens = 0, fraction = 0, rate = 0 }
  for i = 1, #spends, 2 do
    bucket.charge(alone, limit, leased and b.last or spends[i], spends[i + 1])
  end
  local _, tokens, fraction = at(alone, limit, b.last)
  b.fraction = b.fraction + fraction
  if b.fraction >= limit.window then
    tokens, b.fraction = tokens + 1, b.fraction - limit.window
  end
  return (bucket.charge(b, limit, b.last, tokens))
end

function bucket.refund(b, limit, now, cost, ticket)
  b.last, b.tokens, b.fraction, b.rate = at(b, limit, now)
  local tokens, fraction = mul_div(math.max(0, ticket - b.last), b.rate, limit.window)
  if tokens >= cost then
    tokens, fraction = cost, 0
  end
  b.tokens, b.fraction = subtract(b, limit, tokens, fraction)
end

function bucket.whole_at(b, limit)
  if b.tokens == 0 and b.fraction == 0 then
    return 0
  end
  return b.last + refill_time(limit, b.tokens, b.fraction, b.rate > limit.events and b.rate or limit.events)
end

bucket.at, bucket.refill_time, bucket.surcharge = at, refill_time, bucket.charge
return bucket
