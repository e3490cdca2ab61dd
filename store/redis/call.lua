-- Reads what all requests of a call have in common. wire.go builds the arguments, and
-- script.go declares their layouts and the opcodes here.
--
--   ARGV[1]  the call: its time, or 0 for the server's; the node; flags; how key names start
--   ARGV[2]  the limits that it uses
--   ARGV[3]  the requests, each followed by its items

local now, holder, full, asking, resumed, names = unpack(CALL, ARGV[1])
full, asking, resumed = full == 1, asking == 1, resumed == 1
if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- A limit that only one item has, such as a contract's, is not worth a mould.
local limits, is_common = {}, {}
do
  local packed, position = ARGV[2], 1
  while position <= #packed do
    local name, events, window, quota, capacity, max_cost, max_wait, ban, grain, lapse, alignment, reserves, awaits_pending, metered, has_edges, common, after =
      unpack(LIMIT, packed, position)
    local edges = has_edges == 1 and { unpack(EDGES, packed, after) }
    after = edges and table.remove(edges) or after
    limits[#limits + 1] = {
      algorithm = algorithm_named(name), events = events, window = window, quota = quota, capacity = capacity,
      max_cost = max_cost, max_wait = max_wait, ban = ban, grain = grain, lapse = lapse, reserves = reserves,
      awaits_pending = awaits_pending == 1, alignment = alignment, edges = edges, is_large = metered == 1 or capacity >= NARROW / 2,
      metered = metered == 1 or nil, has_queue = reserves == SLOT and max_wait > 0,
    }
    is_common[limits[#limits]], position = common == 1 or nil, after
  end
end

local MOVING_ERROR = 'the slot is moving'
