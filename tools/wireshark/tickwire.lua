-- A Wireshark dissector for Tickwire's wire protocol, version 1. See docs/protocol.md.
-- luacheck: read globals Proto ProtoField ProtoExpert DissectorTable base expert ENC_UTF_8

local VERSION = 1
local PREFIX_LEN = 4
local HEADER_LEN = 16
local MIN_FRAME_SIZE = 640
local NACK_LEN = 12
local TAG_LEN = 16
local FIRST_MARKER, LABEL_FOLLOWS, LONG_LENGTH_FOLLOWS = 0xff00, 0xfffe, 0xffff
local MAX_MESSAGE_LEN = 16 * 1024 * 1024

local tickwire = Proto("tickwire", "Tickwire")

local malformed = ProtoExpert.new(
    "tickwire.malformed", "Malformed packet", expert.group.MALFORMED, expert.severity.ERROR)
local gap = ProtoExpert.new(
    "tickwire.gap", "Earlier frames are missing", expert.group.SEQUENCE, expert.severity.WARN)
local repair = ProtoExpert.new(
    "tickwire.repair", "A repair, copy or straggler", expert.group.SEQUENCE, expert.severity.NOTE)
tickwire.experts = { malformed, gap, repair }

---@type ProtoField[]
local all_fields = {}

---Declares the field `tickwire.PATH`, titled by the path's last part.
---@param type string A constructor of ProtoField.
---@param path string
---@return ProtoField
local function field(type, path, ...)
    local title = path:match("[^.]+$"):gsub("_", " "):gsub("^%l", string.upper)
    all_fields[#all_fields + 1] = ProtoField[type]("tickwire." .. path, title, ...)
    return all_fields[#all_fields]
end

---@class Packet One packet as it is being read.
---@field bytes Tvb
---@field at integer The offset of the first unread byte.
---@field tree TreeItem
---@field pinfo Pinfo
---@field index integer Its place in the datagram.
---@field ranges table<string, TvbRange> Its integers so far, by name.
---@field summary string[] Words for the Info column.

---Reads one part of a packet, and says what is wrong with it, if anything.
---@alias Part fun(packet: Packet): string?

local TOO_SHORT = "Too short for its kind"

---@param packet Packet
---@return integer
local function left(packet)
    return packet.bytes:len() - packet.at
end

---@param packet Packet
---@param len integer
---@return TvbRange? range None if the packet is too short.
local function take(packet, len)
    if len > left(packet) then return nil end
    packet.at = packet.at + len
    return packet.bytes(packet.at - len, len)
end

---@param packet Packet
---@param word string
local function say(packet, word)
    packet.summary[#packet.summary + 1] = word
end

---@class Style
---@field hex? boolean It is opaque, and not a quantity.
---@field said? boolean It is in the Info column.
---@field values? table<integer, string> What its values mean.

local HEX, SAID = { hex = true }, { said = true }

---@param path string
---@param len integer
---@param style? Style
---@return Part
local function integer(path, len, style)
    style = style or {}
    local name = path:match("[^.]+$")
    local declared = field("uint" .. len * 8, path, style.hex and base.HEX or base.DEC, style.values)
    return function(packet)
        local range = take(packet, len)
        if not range then return TOO_SHORT end
        packet.ranges[name] = range
        packet.tree:add_le(declared, range)
        if style.said then say(packet, name .. "=" .. tostring(range:le_uint64())) end
    end
end

---@param kind string
---@param names string[] From the lowest bit up.
---@return Part
local function flags(kind, names)
    local byte, bits = field("uint8", kind .. ".flags", base.HEX), {}
    for index, name in ipairs(names) do
        bits[index] = field("bool", kind .. ".flags." .. name, 8, nil, math.floor(2 ^ (index - 1)))
    end
    return function(packet)
        local range = take(packet, 1)
        if not range then return TOO_SHORT end
        local tree = packet.tree:add(byte, range)
        for index, name in ipairs(names) do
            tree:add(bits[index], range)
            if range:bitfield(8 - index) == 1 then say(packet, name:upper()) end
        end
    end
end

---@class Stream What the capture has shown of one stream.
---@field name? string
---@field next_frame? UInt64 One past the highest frame so far.
---@field findings table<string, ProtoExpert> By the place of a frame in the capture.

---@type table<string, Stream>
local streams = {}

function tickwire.init()
    streams = {}
end

---A connection's two directions share a session, so the sender's address tells them apart.
---@param packet Packet A packet from the stream's sender.
---@return Stream
local function stream_of(packet)
    local ranges, pinfo = packet.ranges, packet.pinfo
    local session = ranges.session:le_uint64():tohex()
    local key = table.concat({ session, ranges.stream:le_uint(), tostring(pinfo.src), pinfo.src_port }, " ")
    streams[key] = streams[key] or { findings = {} }
    return streams[key]
end

local name_field = field("string", "name", base.UNICODE)
local failover_field = field("string", "failover_group", base.UNICODE)
local peer_field = field("string", "peer", base.UNICODE)

---@param declared ProtoField
---@return Part part It takes the rest of the packet, which may be empty.
local function text(declared)
    return function(packet)
        if left(packet) == 0 then return end
        packet.tree:add_packet_field(declared, take(packet, left(packet)), ENC_UTF_8)
    end
end

---@param is_from_sender boolean
---@return Part
local function stream_name(is_from_sender)
    return function(packet)
        local len = take(packet, 1)
        local range = len and len:uint() > 0 and take(packet, len:uint())
        if not range then return "The name is empty or cut short" end
        packet.tree:add_packet_field(name_field, range, ENC_UTF_8)
        local name = range:string(ENC_UTF_8)
        if name:find("[\0-\31\127]") or name:find("\194[\128-\159]") then
            return "The name holds a control character"
        end
        say(packet, name)
        if is_from_sender then stream_of(packet).name = name end
    end
end

local nack_field = field("none", "nack")
local nack_first, nack_count = field("uint64", "nack.first"), field("uint32", "nack.count")

---@type Part
local function nacks(packet)
    while left(packet) >= NACK_LEN do
        local range = take(packet, NACK_LEN)
        local first, count = range(0, 8), range(8, 4)
        local words = ("NACK %s+%d"):format(tostring(first:le_uint64()), count:le_uint())
        local tree = packet.tree:add(nack_field, range):set_text(words)
        tree:add_le(nack_first, first)
        tree:add_le(nack_count, count)
        say(packet, words)
    end
end

---Names a frame's stream, and places the frame among those before it.
---@type Part
local function history(packet)
    local stream, pinfo = stream_of(packet), packet.pinfo
    if stream.name then
        packet.tree:add(name_field, stream.name):set_generated()
        say(packet, stream.name)
    end
    local place = pinfo.number .. "." .. packet.index
    if not pinfo.visited then
        local number = packet.ranges.number:le_uint64()
        local expected = stream.next_frame or number
        if number < expected then
            stream.findings[place] = repair
        else
            stream.findings[place] = number > expected and gap or nil
            stream.next_frame = number + 1
        end
    end
    local finding = stream.findings[place]
    if finding then
        packet.tree:add_proto_expert_info(finding)
        say(packet, finding == gap and "[after a gap]" or "[repair]")
    end
end

local continuation_field = field("bytes", "continuation")
local message_field = field("none", "message")
local sequence_field, label_field = field("uint64", "message.sequence"), field("uint64", "message.label")
local length_field, data_field = field("uint32", "message.length"), field("bytes", "message.data")

---Reads a record's prefix, as far as it is in this frame.
---@param packet Packet
---@return TvbRange? length
---@return TvbRange? label
---@return boolean? is_corrupt
local function prefix(packet)
    local word, label = take(packet, 2), nil
    if word and word:le_uint() == LABEL_FOLLOWS then
        label = take(packet, 8)
        word = label and take(packet, 2)
    end
    if not word or word:le_uint() < FIRST_MARKER then return word, label end
    if word:le_uint() ~= LONG_LENGTH_FOLLOWS then return nil, label, true end
    local length = take(packet, 4)
    return length, label, length and length:le_uint() > MAX_MESSAGE_LEN
end

---@param packet Packet
---@param sequence UInt64
---@return string? fault
local function message(packet, sequence)
    local start = packet.at
    local length, label, is_corrupt = prefix(packet)
    if is_corrupt then return "A record's prefix is corrupt" end
    local is_whole = length and length:le_uint() <= left(packet)
    local data_len = is_whole and length:le_uint() or left(packet)
    local data = data_len > 0 and take(packet, data_len)

    local tree = packet.tree:add(message_field, packet.bytes(start, packet.at - start))
    tree:append_text(" " .. tostring(sequence) .. (is_whole and "" or ", continued in the next frame"))
    tree:add(sequence_field, sequence):set_generated()
    if label then tree:add_le(label_field, label) end
    if length then tree:add_le(length_field, length) end
    if length and data then tree:add(data_field, data) end
end

---@type Part
local function messages(packet)
    local offset, count = packet.ranges.offset:le_uint(), 0
    if left(packet) < math.max(offset, 1) then return TOO_SHORT end
    if offset > 0 then packet.tree:add(continuation_field, take(packet, offset)) end
    while left(packet) > 0 do
        local fault = message(packet, packet.ranges.sequence:le_uint64() + count)
        if fault then return fault end
        count = count + 1
    end
    say(packet, "messages=" .. count)
end

---@param path string
---@param len integer Bytes to take or, if negative, to leave.
---@return Part
local function opaque(path, len)
    local declared = field("bytes", path)
    return function(packet)
        local wanted = len < 0 and left(packet) + len or len
        local range = wanted > 0 and take(packet, wanted)
        if not range then return TOO_SHORT end
        packet.tree:add(declared, range)
    end
end

---@param kind string
---@return Part ...
local function offer(kind)
    return integer(kind .. ".cookie", 8, HEX), integer(kind .. ".frame_size", 2, SAID), text(peer_field)
end

local STARTS = { values = { [0] = "live", "oldest", "mark", "sequence" } }

---@class Kind
---@field name string
---@field is_sealed? boolean Even its stream and session are encrypted.
---@field [integer] Part

---@type table<integer, Kind>
local KINDS = {
    [1] = {
        name = "Frame",
        integer("frame.number", 8, SAID), integer("frame.sequence", 8, SAID),
        integer("frame.offset", 2), history, messages,
    },
    [2] = {
        name = "Heartbeat",
        integer("heartbeat.time", 8), integer("heartbeat.next_frame", 8, SAID),
        integer("heartbeat.next_sequence", 8), integer("heartbeat.round_trip", 4),
        integer("heartbeat.audience", 4, SAID), flags("heartbeat", { "ask", "ended", "leaving" }),
        stream_name(true), text(failover_field),
    },
    [3] = { name = "Query" },
    [4] = {
        name = "Join",
        integer("join.receiver", 8, HEX), integer("join.cookie", 8, HEX), integer("join.echo", 8),
        integer("join.start_at", 8), integer("join.start", 1, STARTS),
        stream_name(false), text(failover_field),
    },
    [5] = {
        name = "Welcome",
        integer("welcome.cookie", 8, HEX), integer("welcome.token", 4, HEX),
        integer("welcome.frame", 8, SAID), integer("welcome.sequence", 8, SAID),
        integer("welcome.frame_size", 2), flags("welcome", { "unreliable" }),
        stream_name(true), text(failover_field),
    },
    [6] = {
        name = "Status",
        integer("status.receiver", 8, HEX), integer("status.token", 4, HEX),
        integer("status.tag", 8, HEX), integer("status.echo", 8),
        integer("status.received", 8, SAID), integer("status.limit", 8, SAID),
        integer("status.seen", 8), integer("status.intact_from", 8),
        integer("status.processed", 8), integer("status.held", 4),
        flags("status", { "ask", "done", "passive", "catching_up", "starved" }), nacks,
    },
    [7] = { name = "Gone", integer("gone.frame", 8, SAID), integer("gone.sequence", 8, SAID) },
    [8] = { name = "Refuse" },
    [9] = { name = "Subscribe", integer("subscribe.token", 8, HEX) },
    [16] = { name = "Dial", offer("dial") },
    [17] = { name = "Challenge", integer("challenge.cookie", 8, HEX) },
    [18] = { name = "Accept", offer("accept") },
    [19] = { name = "Ping" },
    [20] = { name = "Pong" },
    [21] = { name = "Close" },
    [22] = { name = "Reset" },
    [32] = {
        name = "Sealed", is_sealed = true,
        opaque("sealed.salt", 16), integer("sealed.counter", 8, SAID),
        opaque("sealed.ciphertext", -TAG_LEN), opaque("sealed.tag", TAG_LEN),
    },
}

---@type table<integer, string>
local kind_names = {}
for number, kind in pairs(KINDS) do kind_names[number] = kind.name end

local PREFIX = { opaque("magic", 2), integer("version", 1), integer("kind", 1, { values = kind_names }) }
local ADDRESS = { integer("stream", 4), integer("session", 8, HEX) }
tickwire.fields = all_fields

---@param packet Packet
---@param parts Part[]
---@return string? fault
local function read_parts(packet, parts)
    for _, part in ipairs(parts) do
        local fault = part(packet)
        if fault then return fault end
    end
end

---@param bytes Tvb
---@return Kind? kind None unless the bytes start like a packet of this version.
local function kind_of(bytes)
    if bytes:len() < PREFIX_LEN or bytes:raw(0, 3) ~= "TW" .. string.char(VERSION) then return nil end
    return KINDS[bytes(3, 1):uint()]
end

---@type Part
local function whole_packet(packet)
    local kind = kind_of(packet.bytes)
    if not kind then return "Unknown magic, version or kind" end
    say(packet, kind.name)
    local fault = read_parts(packet, PREFIX) or not kind.is_sealed and read_parts(packet, ADDRESS)
    if fault then return fault end
    return read_parts(packet, kind) or left(packet) > 0 and "Too long for its kind" or nil
end

---With segmentation or receive offload, a capture shows a run of frames as one datagram. They
---all start with the same header, and have the same size but for the last.
---@param datagram Tvb
---@return integer
local function segment_len(datagram)
    local len = datagram:len()
    if len <= MIN_FRAME_SIZE then return len end
    local second = datagram:raw():find(datagram:raw(0, HEADER_LEN), MIN_FRAME_SIZE + 1, true)
    return second and second - 1 or len
end

---@param datagram Tvb
---@param pinfo Pinfo
---@param root TreeItem
---@return integer len
function tickwire.dissector(datagram, pinfo, root)
    local len, step, summaries = datagram:len(), segment_len(datagram), {}
    if len == 0 then return 0 end
    for start = 0, len - 1, step do
        local range = datagram(start, math.min(step, len - start))
        ---@type Packet
        local packet = {
            bytes = range:tvb(), at = 0, tree = root:add(tickwire, range), pinfo = pinfo,
            index = #summaries, ranges = {}, summary = {},
        }
        local fault = whole_packet(packet)
        if fault and len < datagram:reported_len() then
            say(packet, "[cut short by the capture]")
        elseif fault then
            packet.tree:add_proto_expert_info(malformed, fault)
            say(packet, "[malformed]")
        end
        summaries[#summaries + 1] = table.concat(packet.summary, " ")
        packet.tree:append_text(", " .. summaries[#summaries])
    end
    pinfo.cols.protocol = "Tickwire"
    pinfo.cols.info = summaries[1] .. (step < len and (", and %d more"):format(#summaries - 1) or "")
    return len
end

tickwire:register_heuristic("udp", function(datagram, pinfo, root)
    if datagram:reported_len() < HEADER_LEN or not kind_of(datagram) then return false end
    tickwire.dissector(datagram, pinfo, root)
    return true
end)
DissectorTable.get("udp.port"):add_for_decode_as(tickwire)
