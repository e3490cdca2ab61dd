-- Says what keeps this server from holding limits. The first answer names the
-- commands of the main script that this user may not run, as ACL rules. The second
-- is the eviction policy, if the user may ask for it. The third names the rules that a
-- Cluster would need, and the fourth those for leases, with & for their channel.

local channel, key = ARGV[1], KEYS[1] or ARGV[2]
-- The arguments only have to be of the right number.
local commands = {
  { 'time' },
  { 'mget', key },
  { 'set', key, '', 'PXAT', '1' },
  { 'del', key },
  { 'pexpireat', key, '1' },
  { 'lindex', key, '0' },
  { 'llen', key },
  { 'lrange', key, '0', '0' },
  { 'ltrim', key, '0', '0' },
  { 'rpush', key, '' },
  { 'zadd', key, '0', '' },
  { 'zcount', key, '0', '0' },
  { 'zrem', key, '' },
  { 'zremrangebyscore', key, '0', '0' },
}

-- A server that cannot tell gets the benefit of the doubt. One that can raises an
-- error for a command that has been renamed away.
local can_tell = pcall(function() return redis.acl_check_cmd('time') end)
local function allowed(...)
  if not can_tell then
    return true
  end
  local known, may = pcall(redis.acl_check_cmd, ...)
  return known and may
end

local denied = {}
for _, command in ipairs(commands) do
  if not allowed(unpack(command)) then
    denied[#denied + 1] = '+' .. command[1]
  end
end

local lends = allowed('publish', channel, '') and allowed('subscribe', channel) and allowed('pubsub', 'numsub', channel) and allowed('ping')

local policy = ''
if allowed('info', 'memory') then
  local answered, info = pcall(redis.call, 'INFO', 'memory')
  policy = answered and type(info) == 'string' and string.match(info, 'maxmemory_policy:([%w-]+)') or ''
end

return {
  table.concat(denied, ' '),
  policy,
  allowed('asking') and allowed('cluster', 'slots') and '' or '+cluster|slots +asking',
  lends and '' or '& +publish +subscribe +pubsub|numsub +ping',
}
