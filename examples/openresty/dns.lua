-- Keeps a pool's hosts the same as a name's addresses. When a look-up fails, the last hosts stay.
-- It needs lua-resty-dns, which comes with OpenResty. In init_by_lua, then init_worker_by_lua:
--
--   api = resty.pool("api", {}, { store = "/run/nginx.tripcoil", share_hosts = true })
--   require("dns")(api, { name = "api.internal", port = 8080, nameservers = { "127.0.0.53" } })

local resolver = require("resty.dns.resolver")

local NO_SUCH_NAME = 3

---@class DnsTarget
---@field name string
---@field port integer
---@field nameservers (string|[string, integer])[]
---@field interval number? seconds between look-ups; 5 unless given

--- Raises unless both kinds of address are known, since half a list would drop good hosts.
---@param target DnsTarget
---@return string[] hosts
local function look_up(target)
    local dns = assert(resolver:new({ nameservers = target.nameservers, timeout = 1000, retrans = 2 }))
    local hosts, seen = {}, {}
    for kind, format in pairs({ [dns.TYPE_A] = "%s:%d", [dns.TYPE_AAAA] = "[%s]:%d" }) do
        local answers, err = dns:query(target.name, { qtype = kind })
        if err == "truncated" then
            answers, err = dns:tcp_query(target.name, { qtype = kind })
        end
        assert(answers, err)
        assert(not answers.errcode or answers.errcode == NO_SUCH_NAME, answers.errstr)
        for _, answer in ipairs(answers) do
            local host = answer.type == kind and format:format(answer.address, target.port)
            if host and not seen[host] then
                seen[host], hosts[#hosts + 1] = true, host
            end
        end
    end
    assert(hosts[1], "it has no address")
    table.sort(hosts)
    return hosts
end

---@param pool tripcoil.Pool
---@param target DnsTarget
return function(pool, target)
    local function refresh()
        local hosts, old = look_up(target), pool:hosts()
        if table.concat(hosts, " ") ~= table.concat(old, " ") then
            pool:set_hosts(hosts)
        end
    end

    local running = false
    local function on_timer(premature)
        if premature or running then
            return
        end
        running = true
        local ok, err = pcall(refresh)
        running = false
        if not ok then
            ngx.log(ngx.WARN, "keeping the hosts of ", target.name, ": ", err)
        end
    end

    -- nginx gives this number to the worker that replaces a dead one.
    if ngx.worker.id() == 0 then
        assert(ngx.timer.at(0, on_timer))
        assert(ngx.timer.every(target.interval or 5, on_timer))
    end
end
