-- Names the commands of the main script that this user may not run, as ACL rules.
-- The arguments only have to be of the right number.

local key, denied = KEYS[1], {}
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

for _, command in ipairs(commands) do
  -- A server that cannot tell gets the benefit of the doubt.
  local known, allowed = pcall(redis.acl_check_cmd, unpack(command))
  if known and not allowed then
    denied[#denied + 1] = '+' .. command[1]
  end
end

return table.concat(denied, ' ')
