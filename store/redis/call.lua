-- Reads what all requests of a call have in common. wire.go builds the arguments, and
-- script.go declares their layouts and the opcodes here.
--
--   ARGV[1]  the call: its time, or 0 for the server's; the node; flags; how key names start
--   ARGV[2]  the limits that it uses
--   ARGV[3]  the requests, each followed by its items

local now, holder, full, asking, resumed, key_prefix = unpack(CALL, ARGV[1])
full, asking, resumed = full == 1, asking == 1, resumed == 1
if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- A limit that only one item has, such as a contract's, is not worth a template.
local limits, is_common = {}, {}
do
  local packed, position = ARGV[2], 1
  while position <= #packed do
    local name, events, window, quota, capacity, max_cost, max_wait, ban, grain, lapse, alignment,
      reserves, awaits_pending, metered, has_edges, common, after = unpack(LIMIT, packed, position)
    local edges = has_edges == 1 and { unpack(EDGES, packed, after) }
    position = edges and table.remove(edges) or after
    local limit = {
      algorithm = algorithm_named(name), events = events, window = window, quota = quota, capacity = capacity,
      max_cost = max_cost, max_wait = max_wait, ban = ban, grain = grain, lapse = lapse, reserves = reserves,
      awaits_pending = awaits_pending == 1, alignment = alignment, edges = edges, is_large = metered == 1 or capacity >= NARROW / 2,
      metered = metered == 1 or nil, has_queue = reserves == SLOT and max_wait > 0,
    }
    limits[#limits + 1] = limit
    is_common[limit] = common == 1 or nil
  end
end

local MOVING_ERROR = 'the slot is moving'

-- Names the second key of an account's hash slot: its book, or its queue for slots.
local function key_beside(a)
  return key_prefix .. '{' .. a.key .. '}'
end

-- Reads a key that goes with an account. While a Cluster moves the slot, the two may be on
-- different servers.
local function read_beside(key)
  local found = redis.pcall('MGET', key)
  if found.err or asking and not found[1] then
    error(MOVING_ERROR)
  end
  return found[1]
end
