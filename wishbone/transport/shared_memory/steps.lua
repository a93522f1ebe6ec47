-- Each call is one atomic step. Its arguments and its result travel as MessagePack.
-- A state is a hash of entries, and a sorted set of their times.
-- Events that a rule has passed are in a hash too, with a sorted set of when each lease ends.
local steps = {}

local function now()
  local time = redis.call("TIME")
  return time[1] + time[2] / 1e6
end

local function remove(name, keys)
  for _, key in ipairs(keys) do
    redis.call("HDEL", name, key)
    redis.call("ZREM", name .. ":times", key)
  end
  return #keys
end

function steps.read(states)
  local found = {}
  for at, state in ipairs(states) do
    local keys = state.keys or redis.call("ZRANGE", state.name .. ":times", 0, state.oldest - 1)
    local entries = {}
    for position, key in ipairs(keys) do
      entries[position] = redis.call("HGET", state.name, key) or ""
    end
    found[at] = { keys, entries }
  end
  return found
end

-- Return -1 if an entry has changed since it was read; or else how many keys were evicted.
function steps.write(states, passed)
  for _, state in ipairs(states) do
    for position, key in ipairs(state.keys) do
      if (redis.call("HGET", state.name, key) or "") ~= state.entries[position] then return -1 end
    end
  end
  -- First, because only the first write of a script can be refused for lack of memory.
  if passed then
    redis.call("HSET", passed.name, passed.id, passed.events)
    redis.call("ZADD", passed.name .. ":times", now() + passed.lease, passed.id)
  end
  local evicted = 0
  for _, state in ipairs(states) do
    local times = state.name .. ":times"
    for _, change in ipairs(state.changed) do
      redis.call("HSET", state.name, change[1], change[2])
      redis.call("ZADD", times, change[3], change[1])
    end
    remove(state.name, state.removed)
    remove(state.name, redis.call("ZRANGEBYSCORE", times, "-inf", state.expired_until, "LIMIT", 0, 10000))
    local excess = redis.call("ZCARD", times) - state.max_keys
    if excess > 0 then evicted = evicted + remove(state.name, redis.call("ZRANGE", times, 0, excess - 1)) end
  end
  return evicted
end

function steps.tend(name, settled, held, lease)
  remove(name, settled)
  local ending = now() + lease
  for _, id in ipairs(held) do redis.call("ZADD", name .. ":times", "XX", ending, id) end
  return 0
end

-- Lease the events with these ids, or else some whose lease has ended.
function steps.take(name, ids, lease)
  if #ids == 0 then ids = redis.call("ZRANGEBYSCORE", name .. ":times", "-inf", now(), "LIMIT", 0, 16) end
  steps.tend(name, {}, ids, lease)
  return steps.read({ { name = name, keys = ids } })[1]
end

local call = cmsgpack.unpack(ARGV[1])
return cmsgpack.pack(steps[call[1]](unpack(call, 2)))
