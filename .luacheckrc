max_line_length = 100

-- Only what Lua 5.1 to 5.4 all have, and then what each script's host adds.
std = "min"
files["tools/bench"] = {read_globals = {"redis", "struct"}}
files["tools/wireshark"] = {
  read_globals = {"DissectorTable", "Pref", "Proto", "ProtoExpert", "ProtoField", "base", "expert",
                  "frametype"},
}
