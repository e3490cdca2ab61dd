-- What an algorithm's file may use, besides the arithmetic.

local sources, loaded = {}, {}

local function algorithm_named(name)
  loaded[name] = loaded[name] or sources[name]()
  return loaded[name]
end

-- The same algorithm with room for larger numbers, for one that cannot tell by itself.
local function wide_algorithm_named(name)
  loaded[sources[name]] = loaded[sources[name]] or sources[name](true)
  return loaded[sources[name]]
end

-- Redis would round a number, or write it with an exponent.
local function digits(number)
  return format('%d', number)
end

-- The millisecond at which a key may go. It stays a second longer than it
-- counts, in case the clock steps back.
local last_instant, last_expiry
local function expiry(instant)
  if instant ~= last_instant then -- the keys of one window expire together
    last_instant, last_expiry = instant, format('%d', ceil_div(instant, 1000) + 1000)
  end
  return last_expiry
end

local function same_grain(limit, a, b)
  return a - a % limit.grain == b - b % limit.grain and a - a % limit.window == b - b % limit.window
end

-- What the call has done so far, in about the time of one charge. Whatever goes through
-- many entries or pages adds to it, so that the caller can stop in time.
local work = 0
