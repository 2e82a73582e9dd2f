-- The steps of a transaction. Redis runs each call atomically.
--
-- `state.version` is the id of the last commit, and a step that names another is a conflict. That alone makes
-- transactions serializable. The queue only makes them fair: after a conflict, a client waits for an exclusive turn.
local state, values, order, commits, queue = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local step, format, ticket, version = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local STEP_ARGS = 5 -- where the step's own arguments start
local PAGE_BYTES, COMMIT_RETENTION_SECONDS = 262144, 900

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local stored = redis.call('HMGET', state, 'format', 'version', 'turn_ends')
if stored[1] and stored[1] ~= format then return {'format', stored[1]} end
local current_version, turn_ends = stored[2] or '', tonumber(stored[3]) or 0
local head = redis.call('LINDEX', queue, 0)

-- A ticket starts with its turn's idle timeout, in seconds.
local function get_turn_seconds(owner) return tonumber(string.match(owner, '^%d+')) end

local function start_turn()
  turn_ends = now + get_turn_seconds(head)
  redis.call('HSET', state, 'turn_ends', turn_ends)
end

local function pass_turn()
  redis.call('LPOP', queue)
  head = redis.call('LINDEX', queue, 0)
  if head then
    start_turn()
    redis.call('RPUSH', queue .. ':' .. head, 1)
    redis.call('EXPIRE', queue .. ':' .. head, 10)
  end
end

local function leave_queue()
  if head == ticket then pass_turn() else redis.call('LREM', queue, 0, ticket) end
end

-- Expire the current turn. The second condition detects a clock that was set back.
if head and (now > turn_ends or turn_ends > now + get_turn_seconds(head) + 1) then pass_turn() end
if head == ticket and turn_ends - now < get_turn_seconds(head) / 2 then start_turn() end

-- Appends the entries that contain all terms to a reply, up to PAGE_BYTES. Returns the last key that it examined.
local function add_entries(reply, keys, terms)
  local bytes, last = 0, nil
  for _, key in ipairs(keys) do
    local value = redis.call('HGET', values, key)
    local is_match = true
    if #terms > 0 then
      local lower = string.lower(value)
      for _, term in ipairs(terms) do is_match = is_match and string.find(lower, term, 1, true) end
    end
    if is_match then
      reply[#reply + 1] = key
      reply[#reply + 1] = value
      bytes = bytes + (value and #value or 0)
    end
    last = key
    if bytes > PAGE_BYTES then break end
  end
  return last
end

if step == 'leave' then
  leave_queue()
  return {'ok'}
end

if step == 'begin' then
  local mode = ARGV[STEP_ARGS]
  if mode == 'queue' or (mode == 'write' and head) then
    if not redis.call('LPOS', queue, ticket) then redis.call('RPUSH', queue, ticket) end
    if not head then
      head = ticket
      start_turn()
    end
    if head ~= ticket then return {'wait'} end
  end
  local reply = {'ok', current_version, string.format('%.6f', now), head == ticket and 1 or 0}
  add_entries(reply, {unpack(ARGV, STEP_ARGS + 1)}, {})
  return reply
end

if step == 'commit' or step == 'recommit' then
  if redis.call('ZSCORE', commits, ticket) then return {'ok'} end
  -- A transaction whose clock reading is stale must run again. A recommit bypasses the queue, so that its
  -- rejection is final: the original commit, should it still arrive, is rejected too.
  local is_late = now > ARGV[STEP_ARGS] + get_turn_seconds(ticket)
  if version ~= current_version or (head ~= ticket and (is_late or (head and step == 'commit'))) then
    leave_queue()
    return {'conflict'}
  end
  -- This comes first, since a server that is out of memory rejects only a script's first write.
  redis.call('HSET', state, 'format', format, 'version', ticket)
  redis.call('ZADD', commits, now, ticket)
  redis.call('ZREMRANGEBYSCORE', commits, '-inf', now - COMMIT_RETENTION_SECONDS)
  local first_put = STEP_ARGS + 2 + ARGV[STEP_ARGS + 1]
  for index = STEP_ARGS + 2, first_put - 1 do
    if redis.call('HDEL', values, ARGV[index]) == 1 then redis.call('ZREM', order, ARGV[index]) end
  end
  for index = first_put, #ARGV, 2 do
    if redis.call('HSET', values, ARGV[index], ARGV[index + 1]) == 1 then redis.call('ZADD', order, 0, ARGV[index]) end
  end
  if head == ticket then pass_turn() end
  return {'ok'}
end

if version ~= current_version then return {'conflict'} end

if step == 'get' then
  local key, prefix, count = ARGV[STEP_ARGS], ARGV[STEP_ARGS + 1], ARGV[STEP_ARGS + 2]
  local reply = {'ok', key, redis.call('HGET', values, key)}
  if count ~= '0' then
    add_entries(reply, redis.call('ZREVRANGEBYLEX', order, '(' .. key, '(' .. prefix, 'LIMIT', 0, count), {})
    add_entries(reply, redis.call('ZRANGEBYLEX', order, '(' .. key, '(' .. prefix .. '\255', 'LIMIT', 0, count), {})
  end
  return reply
end

-- A scan. The reply says where the next page starts, if there is one.
local count = tonumber(ARGV[STEP_ARGS + 3])
local keys = redis.call(ARGV[STEP_ARGS], order, '(' .. ARGV[STEP_ARGS + 1], '(' .. ARGV[STEP_ARGS + 2], 'LIMIT', 0, count)
local reply = {'ok', false}
local last = add_entries(reply, keys, {unpack(ARGV, STEP_ARGS + 4)})
if #keys == count or last ~= keys[#keys] then reply[2] = last end
return reply
