-- Nodes that wait for a key's slots each have a place in its queue, a second key of the same
-- hash slot. Without it, the node that frees a slot would always be the first to take it again.
--
-- A place is that of a node's first waiting request: the node, the request, its limit, since
-- when it waits, and when the place lapses unless the request asks again.

local PLACE, PLACE_SIZE, PLACE_TIME = '>ddddd', 40, SECOND

-- While a Cluster moves the slot, the queue may be out of reach, and is then taken for empty.
local function places_of(a)
  if not a.places then
    local value = redis.pcall('MGET', key_beside(a))[1] or ''
    a.places = {}
    for position = 1, #value - PLACE_SIZE + 1, PLACE_SIZE do
      local node, request, events, since, lapse = unpack(PLACE, value, position)
      if lapse > now then
        a.places[node] = { request = request, events = events, since = since, lapse = lapse }
      end
    end
  end
  return a.places
end

-- Every node must find the same order, or two would each wait for the other. So a request
-- that has a place keeps its time.
local function place_for(a, limit, request, waited)
  local own = places_of(a)[holder]
  local since = own and own.request == request and own.since or now - waited
  return { request = request, events = limit.events, since = since, lapse = now + PLACE_TIME }
end

local function is_ahead(place, other, wins_tie)
  if place.events ~= other.events then
    return place.events > other.events
  end
  return place.since < other.since or place.since == other.since and wins_tie
end

-- Keeps a free slot for each other node that is ahead.
local function look_queued(a, limit, request, waited)
  local verdict, used, _, wait = look(a, limit, now, 1)
  local own, ahead = place_for(a, limit, request, waited), 0
  for node, place in pairs(a.places) do
    ahead = ahead + (node ~= holder and is_ahead(place, own, waited == 0 or node < holder) and 1 or 0)
  end
  if used + ahead >= limit.events then
    verdict, wait = REFUSED, SECOND
  end
  return verdict, used, 0, wait, 0
end

local function take_place(a, limit, request, waited)
  local place = place_for(a, limit, request, waited)
  if not a.places[holder] or not is_ahead(a.places[holder], place, a.places[holder].request ~= request) then
    a.places[holder], a.queue_changed = place, true
  end
end

local function leave_place(a, request)
  local own = places_of(a)[holder]
  if own and own.request == request then
    a.places[holder], a.queue_changed = nil, true
  end
end

local function save_queue(a)
  local parts = {}
  for node, place in pairs(a.places) do
    parts[#parts + 1] = pack(PLACE, node, place.request, place.events, place.since, place.lapse)
  end
  if #parts > 0 then
    redis.pcall('SET', key_beside(a), table.concat(parts), 'PXAT', expiry(now + PLACE_TIME))
  else
    redis.pcall('DEL', key_beside(a))
  end
end
