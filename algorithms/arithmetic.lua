-- Whole-number arithmetic on doubles, which are exact only below 2^53.

local spread = unpack
local pack, unpack, byte, format, sub = struct.pack, struct.unpack, string.byte, string.format, string.sub

local function ceil_div(a, d)
  a = a + d - 1
  return (a - a % d) / d
end

-- Divides a*b by d, for d below 2^45. The quotient saturates at HUGE.
local function mul_div(a, b, d)
  local product = a * b
  if product < HUGE then
    local remainder = product % d
    return (product - remainder) / d, remainder
  end

  -- Long multiplication by the base-128 digits of a keeps every step exact.
  local small = b % d
  local quotient, remainder, rest, place = 0, 0, a, 2 ^ 49
  while place >= 1 do
    local lower = rest % place
    local step = remainder * 128 + (rest - lower) / place * small
    remainder = step % d
    quotient = quotient * 128 + (step - remainder) / d
    rest, place = lower, place / 128
  end
  quotient = quotient + (b - small) / d * a
  if quotient >= HUGE then
    return HUGE, 0
  end
  return quotient, remainder
end

-- Later than any instant.
local FOREVER = 4 * HUGE

-- A count below this is stored in four bytes.
local NARROW = 2 ^ 32

local function is_count(n)
  return n >= 0 and n < 2 ^ 53 and n % 1 == 0
end

-- Tells a stored time from garbage.
local function is_instant(at)
  return at >= 1 and at < 2 ^ 53 and at % 1 == 0
end
