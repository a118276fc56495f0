-- Wireshark's dissector for muster's device protocol, which docs/protocol.md specifies. It takes no
-- keys, so it checks no MAC and opens no encrypted body.
--
-- Wireshark comes with Lua 5.2 to 5.4, which share no bit operators, so this uses arithmetic.

local muster = Proto("muster", "muster device protocol")

local MAGIC, VERSION, PORT = 0xb5, 1, "7420"
local HEADER_SIZE, REQUEST_MIN, DATAGRAM_MAX = 32, 48, 1232
local MAC_SIZE, NONCE_SIZE, PROOF_SIZE, REFUSED_SIZE = 16, 24, 65, 3
local TICKET_MAX, RESULT_MAX, PAYLOAD_MAX, CONSTRAINT_MAX = 32, 256, 512, 1024
local NAME_MAX, NAMES_MAX, TAGS_MAX, RUNTIMES_MAX, STACK_MAX = 31, 16, 32, 64, 64
local FIRST_REPLY, FIRST_CRITICAL_EXTENSION = 0x80, 0x8000

local TYPES = {
  [0x01] = "CHECKIN", [0x02] = "ACCEPT", [0x03] = "PING", [0x04] = "REPORT", [0x05] = "LEAVE",
  [0x81] = "OFFER", [0x82] = "WAIT", [0x83] = "ASSIGN", [0x84] = "HOLD", [0x85] = "GONE",
  [0x86] = "OK", [0x87] = "RETRY", [0xff] = "REFUSED",
}
local WAIT_REASONS = {[0] = "idle", "wanted", "busy"}
local GONE_REASONS = {
  [0] = "unknown", "ticket", "full", "round_closed", "served", "other_lease", "ineligible",
  "expired", "silent", "left", "failed", "reported", "revoked", "gang_released", "declined",
  "preempted",
}
local REFUSALS = {"version", "key", "type", "feature", "revoked", "not_encrypted"}
local REPORT_STATES = {"pending", "counted", "discarded"}
local ATTRIBUTE_TYPES = {[0] = "number", "version", "text", "tags"}
local EXTENSIONS = {"result", "report state", "attribute types"}
local OPCODES = {
  [0x01] = "TRUE", [0x02] = "NOT", [0x03] = "AND", [0x04] = "OR", [0x20] = "one of",
  [0x10] = "any number", [0x11] = "number from", [0x12] = "number to", [0x13] = "number between",
  [0x14] = "any version", [0x15] = "version from", [0x16] = "version to",
  [0x17] = "version between",
}

-- Fields and notes ------------------------------------------------------------------------------

-- `fields`, `widths` and `notes` go by the name that follows "muster." in a filter.
local fields, widths = {}, {}

local function define(kind, name, title, ...)
  fields[name] = ProtoField[kind]("muster." .. name, title, ...)
  widths[name] = ({uint8 = 1, uint16 = 2, uint32 = 4, float = 4, double = 8})[kind]
end

local function define_duration(name, title)
  define("uint32", name, title, base.UNIT_STRING, {" ms"})
end

define("uint8", "magic", "Magic", base.HEX)
define("uint8", "version", "Version")
define("uint8", "type", "Type", base.HEX, TYPES)
define("bool", "reply", "Reply", 8, nil, FIRST_REPLY)
define("uint8", "key", "Fleet key's number")
define("uint16", "body_size", "Body size")
define("uint16", "flags", "Flags", base.HEX)
define("bool", "flags.types", "Knows types", 16, nil, 0x0001)
define("uint16", "flags.ignored", "Unknown and ignored", base.HEX, nil, 0x00fe)
define("bool", "flags.encrypted", "Encrypted", 16, nil, 0x0100)
define("uint16", "flags.critical", "Unknown and critical", base.HEX, nil, 0xfe00)
define("uint32", "clock", "Clock")
define("uint32", "serial", "Serial")
define("guid", "device", "Device")
define("framenum", "request_in", "Request in frame", base.NONE, frametype.REQUEST)
define("framenum", "reply_in", "Reply in frame", base.NONE, frametype.RESPONSE)
define("double", "time", "Seconds since the request")

define("bytes", "body", "Body")
define("bytes", "ciphertext", "Encrypted body")
define("bytes", "tag", "Tag")
define("bytes", "nonce", "Nonce")
define("bytes", "mac", "MAC")
define("bytes", "padding", "Padding")

for name, title in pairs({cursor = "Cursor", job = "Job", round = "Round", seat = "Seat",
                          attempt = "Attempt", gang = "Gang", rank = "Rank",
                          gang_size = "Gang size"}) do
  define("uint32", name, title)
end
define_duration("stay", "Stay")
define_duration("took", "Took")
define_duration("delay", "Delay")
define_duration("time_left", "Time left")
define_duration("heartbeat_timeout", "Heartbeat timeout")
define("bytes", "ticket", "Ticket")
define("bytes", "lease", "Lease")
define("uint8", "failed", "Failed")
define("string", "endpoint", "Endpoint")
define("bytes", "payload", "Payload")
define("uint8", "count", "Count")
define("none", "item", "Item")
define("uint16", "pad_to", "Pad to")
define("string", "name", "Attribute's name")
define("uint8", "wait.reason", "Reason", base.DEC, WAIT_REASONS)
define("uint8", "gone.reason", "Reason", base.DEC, GONE_REASONS)
define("uint8", "refused.reason", "Reason", base.DEC, REFUSALS)
define("uint8", "refused.oldest", "Oldest version")
define("uint8", "refused.newest", "Newest version")

define("uint32", "attribute_list", "Attribute list", base.HEX)
define("float", "speed", "Speed")
define("uint8", "value_count", "Value count")
define("uint8", "runtime_count", "Runtime count")
define("double", "value", "Value")
define("string", "attribute", "Attribute")
define("uint32", "runtime", "Runtime's hash", base.HEX)

define("bytes", "constraint", "Constraint")
define("string", "constraint.text", "As text")
define("uint8", "constraint.opcode", "Opcode", base.HEX, OPCODES)
define("string", "constraint.name", "Attribute's name")
define("double", "constraint.low", "Low")
define("double", "constraint.high", "High")
define("uint8", "constraint.count", "Count")
define("double", "constraint.hash", "Hash")

define("bytes", "proof", "Proof")
define("uint8", "proof.version", "Version")
define("uint32", "proof.job", "Job")
define("uint32", "proof.round", "Round")
define("uint32", "proof.seat", "Seat")
define("uint32", "proof.attempt", "Attempt")
define("guid", "proof.device", "Device")
define("bytes", "proof.hmac", "HMAC")

define("uint16", "extension", "Extension", base.HEX, EXTENSIONS)
define("bytes", "extension.value", "Value")
define("bytes", "result", "Result")
define("uint8", "report_state", "Report's state", base.DEC, REPORT_STATES)
define("uint8", "attribute_type", "Attribute's type", base.DEC, ATTRIBUTE_TYPES)

local notes = {}

for name, note in pairs({
  truncated = {"Truncated", "MALFORMED", "ERROR"},
  malformed = {"Malformed", "MALFORMED", "ERROR"},
  not_captured = {"Not captured whole", "UNDECODED", "NOTE"},
  unknown = {"Unknown to version 1", "UNDECODED", "WARN"},
  not_authentic = {"Not authentic", "SECURITY", "WARN"},
  bad_constraint = {"A constraint that no device meets", "PROTOCOL", "WARN"},
}) do
  notes[name] = ProtoExpert.new("muster." .. name, note[1], expert.group[note[2]],
                                expert.severity[note[3]])
end

muster.fields = fields
muster.experts = notes

-- What earlier frames told: attribute lists by id, the latest request by device and serial, and by
-- frame number the other half of each exchange.
local lists, requests, partners

function muster.init()
  lists, requests, partners = {}, {}, {}
end

-- Reading ---------------------------------------------------------------------------------------

-- Ends the reading of a datagram, or of a constraint. attempt() turns it into a note.
local function stop(note, text, ...)
  error({note = note, text = text:format(...)})
end

local function attempt(read, ...)
  local is_read, fault = pcall(read, ...)
  if not is_read and type(fault) ~= "table" then
    error(fault, 0)
  end
  return not is_read and fault or nil
end

-- Reads the bytes of `tvb` from `at` up to `limit` into `tree`. A read past the limit stops with
-- the note `overrun`. All readers of a datagram share `words`, which make its Info column.
local Reader = {}
Reader.__index = Reader

function Reader:left()
  return self.limit - self.at
end

function Reader:say(text, ...)
  table.insert(self.words, text:format(...))
end

function Reader:note(note, text, ...)
  self.tree:add_proto_expert_info(notes[note], text:format(...))
  self:say("[%s]", (note:gsub("_", " ")))
end

function Reader:need(size, name)
  if size > self:left() then
    stop(self.overrun, "The %s ends before its %s does", self.what, name)
  end
end

function Reader:take(size, name)
  self:need(size, name)
  if self.at + size > self.tvb:len() then
    stop("not_captured", "The capture ends before the %s does", name)
  end
  self.at = self.at + size
  return size > 0 and self.tvb(self.at - size, size) or nil
end

-- Hands the next bytes to a reader of their own. They need not all be there.
function Reader:part(size, what, tree)
  local part = setmetatable({tvb = self.tvb, words = self.words, tree = tree or self.tree,
                             at = self.at, limit = self.at + size, what = what,
                             overrun = "malformed"}, Reader)
  if size > self:left() then
    part.limit, part.what, part.overrun = self.limit, self.what, self.overrun
  end
  self.at = part.limit
  return part
end

-- Each of the next three adds a field, and returns its value, its item and its range.
function Reader:integer(name)
  local range = self:take(widths[name], name)
  return range:le_uint(), self.tree:add_le(fields[name], range), range
end

function Reader:real(name)
  local range = self:take(widths[name], name)
  return range:le_float(), self.tree:add_le(fields[name], range), range
end

function Reader:bytes(name, size)
  local range = self:take(size, name)
  if range == nil then
    return ""
  end
  return range:raw(), self.tree:add(fields[name], range), range
end

-- The length before a bytes8 or a bytes16.
function Reader:length(width, name, most)
  local size = self:take(width, name):le_uint()
  if most ~= nil and size > most then
    stop("malformed", "The %s has %d bytes; the most is %d", name, size, most)
  end
  return size
end

function Reader:counted(name, width, most)
  return self:bytes(name, self:length(width, name, most))
end

-- Gives the bytes just read to a new reader, which adds its fields under `item`.
function Reader:again(size, what, item)
  self.at = self.at - size
  return self:part(size, what, item)
end

-- Values as text --------------------------------------------------------------------------------

-- Bytes from the network reach a column or a terminal only as printable ASCII.
local function printable(bytes)
  return (bytes:gsub("[^ -~]", function(byte) return ("\\x%02x"):format(byte:byte()) end))
end

local function number_text(range)
  local number = range:le_float()
  return math.abs(number) == math.huge and (number > 0 and "+inf" or "-inf")
    or ("%.15g"):format(number)
end

local function hash_text(range)
  return "#" .. range:le_uint64():tohex():lower()
end

local function version_text(range)
  local high, low = range:range(4, 4):le_uint() - 2 ^ 20, range:range(0, 4):le_uint()
  if high < 0 or high >= 2 ^ 31 then
    return hash_text(range)
  end

  -- The code is bits 62 to 1 of `high` and `low` together, and then zeros for ever.
  local place = 62
  local function take(count)
    local value = 0
    for _ = 1, count do
      local word = place >= 32 and high or place >= 1 and low or 0
      value, place = 2 * value + math.floor(word / 2 ^ (place % 32)) % 2, place - 1
    end
    return value
  end

  local parts = {}
  for i = 1, 4 do
    local length = take(5)
    length = length == 31 and length + take(4) or length
    parts[i] = ("%.0f"):format(length == 0 and 0 or 2 ^ (length - 1) + take(length - 1))
  end
  while #parts > 1 and parts[#parts] == "0" do
    parts[#parts] = nil
  end
  return table.concat(parts, ".") .. (low % 2 == 0 and "-pre" or "")
end

local VALUE_TEXTS = {number = number_text, version = version_text, text = hash_text}

-- Constraints -----------------------------------------------------------------------------------

local function read_bound(code, name, as_text)
  local _, item, range = code:real(name)
  if as_text ~= number_text then
    item:append_text(" (" .. as_text(range) .. ")")
  end
  return as_text(range)
end

local function read_comparison(code, opcode)
  local name = "@" .. printable((code:counted("constraint.name", 1)))
  if opcode == 0x20 then
    local hashes = {}
    for i = 1, (code:integer("constraint.count")) do
      hashes[i] = read_bound(code, "constraint.hash", hash_text)
    end
    return ("%s:{%s}"):format(name, table.concat(hashes, " | "))
  end
  local as_text = opcode < 0x14 and number_text
    or function(range) return "v" .. version_text(range) end
  local low = opcode % 2 == 1 and read_bound(code, "constraint.low", as_text) or "-inf"
  local high = opcode % 4 >= 2 and read_bound(code, "constraint.high", as_text) or "+inf"
  return ("%s:[%s %s]"):format(name, low, high)
end

-- Runs the program on a stack of texts, which leaves it in infix form.
local function read_program(code)
  local tree, stack = code.tree, {}
  local function pop()
    return table.remove(stack) or stop("malformed", "An operator lacks an operand")
  end

  while code:left() > 0 do
    code.tree = tree
    local opcode, item = code:integer("constraint.opcode")
    local name = OPCODES[opcode] or stop("malformed", "Opcode 0x%02x is unknown", opcode)
    local text = name
    code.tree = item
    if name == "NOT" then
      text = "NOT " .. pop()
    elseif name == "AND" or name == "OR" then
      local right = pop()
      text = ("(%s %s %s)"):format(pop(), name, right)
    elseif name ~= "TRUE" then
      text = read_comparison(code, opcode)
    end
    table.insert(stack, text)
    if #stack > STACK_MAX then
      stop("malformed", "It needs a stack of over %d values", STACK_MAX)
    end
  end
  if #stack ~= 1 then
    stop("malformed", "It leaves %d values", #stack)
  end
  tree:add(fields["constraint.text"], stack[1]):set_generated()
end

-- A fault in it leaves the OFFER good.
local function read_constraint(body)
  local program, item = body:counted("constraint", 2)
  local fault = #program > CONSTRAINT_MAX and {text = "It has over " .. CONSTRAINT_MAX .. " bytes"}
    or #program > 0 and attempt(read_program, body:again(#program, "constraint", item))
  if fault then
    body:note("bad_constraint", "No device meets this constraint. %s", fault.text)
  end
end

-- Messages --------------------------------------------------------------------------------------

local function is_finite(number)
  return math.abs(number) < math.huge
end

-- A value has a name only if the capture has the RETRY that gave its list.
local function read_values(body, count, list)
  for i = 1, count do
    local value, item, range = body:real("value")
    if math.abs(value) == math.huge then
      stop("malformed", "Value %d is infinite", i)
    end
    local as_text = list and (i > #list.names and hash_text or VALUE_TEXTS[list.types[i]])
    if as_text and is_finite(value) then
      local text = (list.names[i] or "(tag)") .. "=" .. as_text(range)
      item:append_text(" (" .. text .. ")")
      item:add(fields.attribute, range, text):set_generated()
      if as_text ~= hash_text then
        body:say("%s", text)
      end
    end
  end
end

local function read_profile(body)
  local list = body:integer("attribute_list")
  local speed = body:real("speed")
  local values, runtimes = body:integer("value_count"), body:integer("runtime_count")
  if not is_finite(speed) or speed < 0 then
    stop("malformed", "The speed is negative or not finite")
  elseif values > NAMES_MAX + TAGS_MAX or runtimes > RUNTIMES_MAX then
    stop("malformed", "There are %d values and %d runtimes; the most are %d and %d", values,
         runtimes, NAMES_MAX + TAGS_MAX, RUNTIMES_MAX)
  elseif list == 0 then
    body:say("asks for the list")
  end
  read_values(body, values, lists[list])
  for _ = 1, runtimes do
    body:integer("runtime")
  end
end

-- Reads integers that the Info column shows too.
local function read_shown(body, ...)
  for _, name in ipairs({...}) do
    body:say("%s=%d", name, (body:integer(name)))
  end
end

local function read_delay(body)
  body:say("delay=%dms", (body:integer("delay")))
end

local function read_unlimited(body, name)
  local duration, item = body:integer(name)
  if duration == 0xffffffff then
    item:append_text(" (no limit)")
  end
end

local function read_reason(body, name, reasons)
  local reason = body:integer(name)
  body:say("%s", reasons[reason] or "reason=" .. reason)
end

local function read_cursor(body)
  local cursor = body:integer("cursor")
  if cursor ~= 0 then
    body:say("cursor=%d", cursor)
  end
end

local function read_lease(body)
  return body:bytes("lease", 16)
end

local function read_proof(body)
  local bytes, item = body:counted("proof", 1)
  if #bytes == PROOF_SIZE and bytes:byte() == 1 then
    local proof = body:again(#bytes, "proof", item)
    for _, name in ipairs({"version", "job", "round", "seat", "attempt"}) do
      proof:integer("proof." .. name)
    end
    proof:bytes("proof.device", 16)
    proof:bytes("proof.hmac", proof:left())
  end
end

-- Each reads a message's fields. One that has an extension returns its reader, by its type.
local messages = {}

function messages.CHECKIN(body)
  read_cursor(body)
  read_unlimited(body, "stay")
  read_profile(body)
end

function messages.ACCEPT(body)
  read_shown(body, "job", "round")
  body:counted("ticket", 1, TICKET_MAX)
  read_profile(body)
end

function messages.PING(body)
  read_lease(body)
end

function messages.REPORT(body)
  read_lease(body)
  local failed = body:integer("failed")
  if failed > 1 then
    stop("malformed", "Failed is %d, and neither 0 nor 1", failed)
  end
  body:say("%s took=%dms", failed == 1 and "failed" or "done", (body:integer("took")))
  read_unlimited(body, "stay")
  return {[1] = function(value)
    if value:left() > RESULT_MAX then
      stop("malformed", "The result has %d bytes; the most is %d", value:left(), RESULT_MAX)
    end
    value:bytes("result", value:left())
  end}
end

function messages.LEAVE(body)
  if read_lease(body) == ("\0"):rep(16) then
    body:say("no lease")
  end
end

function messages.OFFER(body)
  local tree = body.tree
  read_cursor(body)
  read_delay(body)
  for i = 1, (body:integer("count")) do
    local start = body.at
    local item = tree:add(fields.item, body:take(1, "job")):append_text(" " .. i)
    body.at, body.tree = start, item
    read_shown(body, "job", "round")
    body:counted("ticket", 1, TICKET_MAX)
    read_constraint(body)
    item:set_len(body.at - start)
  end
  body.tree = tree
end

function messages.WAIT(body)
  read_delay(body)
  read_reason(body, "wait.reason", WAIT_REASONS)
end

function messages.ASSIGN(body)
  read_lease(body)
  read_shown(body, "job", "round", "seat", "attempt")
  body:integer("gang")
  body:integer("rank")
  body:integer("gang_size")
  read_unlimited(body, "time_left")
  body:integer("heartbeat_timeout")
  body:counted("endpoint", 1)
  body:counted("payload", 2, PAYLOAD_MAX)
  read_proof(body)
end

function messages.HOLD(body)
  read_lease(body)
  read_shown(body, "job", "round")
  read_delay(body)
end

function messages.GONE(body)
  read_reason(body, "gone.reason", GONE_REASONS)
  return {[2] = function(value)
    if value:left() == 1 then
      read_reason(value, "report_state", REPORT_STATES)
    end
  end}
end

function messages.OK(body)
  body:say("speed=%g", (body:real("speed")))
end

function messages.RETRY(body)
  local pad_to, id = body:integer("pad_to"), body:integer("attribute_list")
  local count, list = body:integer("count"), {names = {}, types = {}}
  if count > NAMES_MAX then
    stop("malformed", "The list has %d names; the most is %d", count, NAMES_MAX)
  elseif pad_to ~= 0 then
    body:say("pad_to=%d", pad_to)
  end
  for i = 1, count do
    local name = body:counted("name", 1, NAME_MAX)
    if name == "" or name:find("\0", 1, true) then
      stop("malformed", "Name %d is empty, or has a zero byte", i)
    end
    list.names[i], list.types[i] = printable(name), "number"
  end
  if id ~= 0 then
    body:say("list=%s", table.concat(list.names, ","))
    -- A list's id follows from its names and types, so a later copy can only be a damaged one.
    lists[id] = lists[id] or list
  end
  return {[3] = function(value)
    if value:left() ~= 0 and value:left() ~= count then
      stop("malformed", "There are %d types for %d names", value:left(), count)
    end
    for i = 1, value:left() do
      local kind, item = value:integer("attribute_type")
      item:append_text(", of " .. list.names[i])
      list.types[i] = ATTRIBUTE_TYPES[kind] or "unknown"
    end
  end}
end

function messages.REFUSED(body)
  read_reason(body, "refused.reason", REFUSALS)
  body:integer("refused.oldest")
  body:integer("refused.newest")
end

local function read_extensions(body, known)
  while body:left() > 0 do
    local kind, item = body:integer("extension")
    local size = body:length(2, "extension")
    body:need(size, "extension")
    local value = body:part(size, "extension", item)
    if kind >= FIRST_CRITICAL_EXTENSION then
      value:note("unknown", "Extension 0x%04x is critical", kind)
    elseif known[kind] then
      known[kind](value)
      -- A receiver heeds only the first of each type.
      known[kind] = nil
    end
    value:bytes("extension.value", value:left())
  end
end

-- Datagrams -------------------------------------------------------------------------------------

local function read_flags(datagram, header)
  local flags, item, range = datagram:integer("flags")
  header.is_encrypted = math.floor(flags / 0x0100) % 2 == 1
  header.has_unknown_flag = flags >= 0x0200
  for _, name in ipairs({"types", "ignored", "encrypted", "critical"}) do
    item:add_le(fields["flags." .. name], range)
  end
end

local function read_header(datagram)
  if datagram:integer("magic") ~= MAGIC then
    stop("malformed", "It does not start with muster's magic")
  end
  local header = {version = datagram:integer("version")}
  local kind, item, range = datagram:integer("type")
  item:add(fields.reply, range)
  header.name, header.is_reply = TYPES[kind], kind >= FIRST_REPLY
  datagram:say("%s", header.name or ("Type 0x%02x"):format(kind))

  -- Another version keeps the places of only some fields.
  if header.version == VERSION then
    header.key, header.body_size = datagram:integer("key"), datagram:integer("body_size")
    read_flags(datagram, header)
    datagram:integer("clock")
  else
    datagram:take(9, "header")
  end
  header.serial = datagram:integer("serial")
  header.device = datagram:bytes("device", 16)
  return header
end

-- A small id reads best as the decimal number that musterctl takes.
local function device_text(id)
  local hex = id:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end)
  if hex:find(("0"):rep(20), 1, true) == 1 then
    return ("%.0f"):format(tonumber(hex:sub(21), 16))
  end
  return table.concat({hex:match("(........)(....)(....)(....)(.*)")}, "-")
end

local function link_exchange(tree, frame, header)
  local key = header.device .. header.serial
  local request = requests[key]
  if not frame.visited and not header.is_reply then
    requests[key] = {number = frame.number, time = frame.abs_ts}
  elseif not frame.visited and request then
    partners[frame.number] = request
    partners[request.number] = partners[request.number] or {number = frame.number}
  end

  local partner = partners[frame.number]
  if partner then
    tree:add(fields[header.is_reply and "request_in" or "reply_in"], partner.number):set_generated()
  end
  if partner and partner.time then
    tree:add(fields.time, frame.abs_ts - partner.time):set_generated()
  end
end

-- A request's body size counts the tag and the nonce, and a reply's does not.
local function read_encrypted(datagram, header)
  local size = header.body_size - (header.is_reply and 0 or MAC_SIZE + NONCE_SIZE)
  datagram:say("encrypted")
  if size < 0 then
    stop("malformed", "The body has no room for a tag and a nonce")
  end
  datagram:bytes("ciphertext", size)
  datagram:bytes("tag", MAC_SIZE)
  datagram:bytes("nonce", NONCE_SIZE)
end

local function read_body(datagram, header)
  local missing = header.body_size - datagram:left()
  local body = datagram:part(header.body_size, "body")
  if header.unknown then
    body:bytes("body", body:left())
  else
    read_extensions(body, messages[header.name](body) or {})
  end
  datagram:need(missing, "body")
end

-- What keeps a receiver of version 1 from reading the body, if anything does.
local function unknown_feature(header)
  if header.name == nil then
    return "The type is unknown"
  elseif header.name == "REFUSED" then
    return nil
  elseif header.has_unknown_flag then
    return "A critical flag is unknown"
  elseif header.is_encrypted and header.key == 0 then
    return "It is encrypted, and names no key"
  end
end

local function read_version_1(datagram, header)
  local is_sealed = header.key ~= 0
  local is_encrypted = is_sealed and header.is_encrypted
  if is_sealed then
    datagram:say("key=%d", header.key)
  end
  header.unknown = unknown_feature(header)
  if header.unknown then
    datagram:note("unknown", header.unknown)
  end
  if is_encrypted then
    read_encrypted(datagram, header)
  elseif header.name == "REFUSED"
      and (header.body_size < REFUSED_SIZE or header.body_size > datagram:left()) then
    -- A device reads REFUSED whatever its body size.
    return messages.REFUSED(datagram)
  else
    read_body(datagram, header)
  end
  if is_sealed and not (is_encrypted and header.is_reply) then
    datagram:bytes("mac", MAC_SIZE)
  end
  if is_sealed and not is_encrypted and header.name == "ASSIGN" then
    datagram:note("not_authentic", "An ASSIGN that names a key must be encrypted")
  end
  datagram:bytes("padding", math.min(datagram.limit, datagram.tvb:len()) - datagram.at)
end

local function read_datagram(datagram, frame)
  local header = read_header(datagram)
  datagram:say("device=%s serial=%d", device_text(header.device), header.serial)
  if not frame.in_error_pkt then
    link_exchange(datagram.tree, frame, header)
  end
  if header.version == VERSION then
    read_version_1(datagram, header)
  elseif header.name == "REFUSED" then
    messages.REFUSED(datagram)
  else
    datagram:note("unknown", "Version %d is unknown", header.version)
  end
  if datagram.limit > DATAGRAM_MAX then
    stop("malformed", "It has %d bytes; the most is %d", datagram.limit, DATAGRAM_MAX)
  elseif datagram.limit < REQUEST_MIN and not header.is_reply then
    stop("malformed", "It has %d bytes; a request has at least %d", datagram.limit, REQUEST_MIN)
  end
end

local function dissect(tvb, frame, root)
  local tree = root:add(muster, tvb())
  local datagram = setmetatable({tvb = tvb, words = {}, tree = tree, at = 0,
                                 limit = tvb:reported_len(), what = "datagram",
                                 overrun = "truncated"}, Reader)
  local fault = attempt(read_datagram, datagram, frame)
  if fault then
    datagram:note(fault.note, "%s", fault.text)
  end
  local info = table.concat(datagram.words, " ")
  tree:append_text(", " .. info)
  frame.cols.protocol = "muster"
  frame.cols.info = info
  return tvb:len()
end

-- Registration ----------------------------------------------------------------------------------

muster.dissector = dissect

-- A body of POST /v1/device, or of its response, has no content type of its own.
local function try_http_body(tvb, frame, root)
  if tvb:len() < HEADER_SIZE or tvb:len() > DATAGRAM_MAX or tvb(0, 1):uint() ~= MAGIC
      or tvb(1, 1):uint() ~= VERSION or TYPES[tvb(2, 1):uint()] == nil then
    return false
  end
  dissect(tvb, frame, root)
  return true
end

muster:register_heuristic("http", try_http_body)

-- HTTP tries no heuristic on a type that has a dissector, so this goes before the usual type's.
local in_http = Proto("muster_http", "muster device protocol in HTTP")
local media_types = DissectorTable.get("media_type")
local for_other_bodies = media_types:get_dissector("application/octet-stream")

function in_http.dissector(tvb, frame, root)
  if try_http_body(tvb, frame, root) then
    return tvb:len()
  end
  return for_other_bodies and for_other_bodies:call(tvb, frame, root) or 0
end

media_types:add("application/octet-stream", in_http)

local udp, ports = DissectorTable.get("udp.port"), PORT

muster.prefs.ports = Pref.range("UDP ports", PORT, "The ports that musterd listens on", 65535)
udp:add(ports, muster)

function muster.prefs_changed()
  if ports ~= "" then
    udp:remove(ports, muster)
  end
  ports = muster.prefs.ports
  if ports ~= "" then
    udp:add(ports, muster)
  end
end
