-- Keys and arguments are read in order, so that each shared part can read its own.
local keys_read, args_read = 0, 0

local function key()
  keys_read = keys_read + 1
  return KEYS[keys_read]
end

local function arg()
  args_read = args_read + 1
  return ARGV[args_read]
end

local function other_keys()
  return unpack(KEYS, keys_read + 1)
end

local function other_args()
  return unpack(ARGV, args_read + 1)
end

-- An empty argument reads as nil.
local function number()
  return tonumber(arg())
end

local function flag()
  return arg() == '1'
end
