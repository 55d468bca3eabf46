std = "min"
max_line_length = 120
include_files = { "**/*.lua", "*.rockspec", ".luacheckrc", ".busted" }
exclude_files = { "build/**", "dist/**" }

local openresty = { std = "ngx_lua" }
files["lua/tripcoil/resty.lua"] = openresty
files["examples/openresty"] = openresty
files["tests/nginx"] = openresty
files["tests/lua"] = { std = "max+busted" }
files["bench"] = { std = "max+ngx_lua" }
