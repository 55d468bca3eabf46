-- Checks a pool's hosts on a timer. Every worker runs the timer, and the one that holds the pool's
-- lease in the store makes the checks.

local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local health = require("tripcoil.internal.resty.health")
local log = require("tripcoil.internal.log")
local pools = require("tripcoil.internal.pool")

--- A lease outlasts a late tick, and a worker that has only paused for a moment.
local LEASE_INTERVALS, LEASE_SECONDS_MIN = 2.5, 1

--- What the checks of one host have shown.
---@class tripcoil.Finding
---@field good boolean? the last check
---@field run integer checks in a row with that result
---@field verdict boolean? nil until a run is long enough
---@field pending boolean whether a check is waiting or running

---@class tripcoil.Checker
---@field pool tripcoil.Pool
---@field plan tripcoil.CheckPlan
---@field findings table<string, tripcoil.Finding> empty without the lease
---@field queue string[] the hosts that wait for a check
---@field runners integer
---@field leased_until number by ngx.now()
local Checker = {}
Checker.__index = Checker

local checker = {}

--- A host that has begun to fail gets no good report, which could end a cool-down.
---@param host string
---@param finding tripcoil.Finding
function Checker:report(host, finding)
    if finding.verdict == false or (finding.verdict and finding.good) then
        self.pool:report(host, finding.verdict)
    end
end

---@param host string
---@param finding tripcoil.Finding
function Checker:examine(host, finding)
    local fault = health.ask(host, self.plan)
    -- A worker that was stopped past its lease wakes to timeouts that say nothing of the host.
    if self.findings[host] ~= finding or ngx.now() > self.leased_until then
        return
    end
    local good = not fault
    finding.run, finding.good = good == finding.good and finding.run + 1 or 1, good
    if finding.verdict ~= good and finding.run >= (good and self.plan.rise or self.plan.fall) then
        finding.verdict = good
        if fault then
            log.write("warning", "pool %s finds that %s fails its checks: %s", self.pool.name, check.show(host), fault)
        end
    end
    self:report(host, finding)
end

function Checker:run_queue()
    self.runners = self.runners + 1
    while self.queue[1] and not ngx.worker.exiting() do
        local host = table.remove(self.queue, 1)
        local finding = self.findings[host]
        if finding then
            local ran, err = pcall(self.examine, self, host, finding)
            finding.pending = false
            if not ran then
                log.raised(self.pool.name, "health check", err)
            end
        end
    end
    self.runners = self.runners - 1
end

--- Verdicts are repeated, since the pool forgets them, and slow checks may be long in coming round.
function Checker:tick()
    local seconds = math.max(LEASE_SECONDS_MIN, LEASE_INTERVALS * self.plan.interval)
    local held = pools.lease_checks(self.pool, ngx.worker.pid(), seconds)
    if not held or ngx.now() > self.leased_until then
        self.findings, self.queue = {}, {}
    end
    if not held then
        return
    end
    local earlier = self.findings
    self.findings, self.leased_until = {}, ngx.now() + seconds
    for _, host in ipairs(self.pool:hosts()) do
        local finding = earlier[host] or { run = 0, pending = false }
        self.findings[host] = finding
        self:report(host, finding)
        if not finding.pending then
            finding.pending = true
            table.insert(self.queue, host)
        end
    end
    for _ = 1, math.min(#self.queue, self.plan.concurrency - self.runners) do
        ngx.thread.spawn(self.run_queue, self)
    end
end

--- nginx repeats the timer itself, so one that it had no room to run is not the last.
---@param premature boolean whether the worker is exiting
---@param self tripcoil.Checker
local function on_timer(premature, self)
    if premature then
        -- Another worker need not wait for the lease to run out.
        self.findings = {}
        pools.lease_checks(self.pool, ngx.worker.pid(), 0)
    else
        self:tick()
    end
end

---@param pool tripcoil.Pool
---@param plan tripcoil.CheckPlan
function checker.start(pool, plan)
    -- A verdict holds for a cool-down, which under the self-tuning rule is the fixed rules' default.
    local cooldown = pools.settings(pool).cooldown
        or select(2, core.settings({ adaptive = false }, core.FOR_POOL)).cooldown
    if plan.interval >= cooldown then
        check.fail("interval (%s) must be less than the pool's cooldown (%s)", plan.interval, cooldown)
    end
    local self = { pool = pool, plan = plan, findings = {}, queue = {}, runners = 0, leased_until = 0 }
    setmetatable(self, Checker)
    local started, err = ngx.timer.every(plan.interval, on_timer, self)
    if not started then
        check.fail("nginx has no timer for the checks of %s: %s", check.show(pool.name), err)
    end
    ngx.timer.at(0, on_timer, self)
end

return checker
