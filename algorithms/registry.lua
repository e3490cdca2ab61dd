-- What an algorithm's file may use, besides the arithmetic.

local sources, loaded = {}, {}

local function algorithm_named(name)
  loaded[name] = loaded[name] or sources[name]()
  return loaded[name]
end

-- Redis would round a number, or write it with an exponent.
local function digits(number)
  return string.format('%d', number)
end

-- The millisecond at which a key may go. It stays a second longer than it
-- counts, in case the clock steps back.
local function expiry(instant)
  return digits(ceil_div(instant, 1000) + 1000)
end
