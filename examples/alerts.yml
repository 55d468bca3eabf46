# Prometheus alert rules for tripcoil. Test them with: promtool test rules alerts.test.yml
#
# Workers that share a store all report the same numbers, so the rules take a maximum, never a sum.
groups:
  - name: tripcoil
    rules:
      # A breaker that keeps failing its probes moves between these two states. Only a call can
      # close it, so the second condition leaves out one that nobody calls any more.
      - alert: CircuitOpen
        expr: >
          max by (job, breaker) (tripcoil_state{state=~"open|half_open"}) > 0
          unless sum by (job, breaker) (
            rate(tripcoil_rejected_total[10m]) + sum without (outcome) (rate(tripcoil_calls_total[10m]))
          ) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.breaker }} has not closed for 2 minutes"

      # What callers feel, whichever state a scrape happens to find. The second condition ends the
      # alert with the rejections, so that a brief outage does not linger in the rate and fire it.
      - alert: CallsRejected
        expr: >
          max by (job, breaker) (
            rate(tripcoil_rejected_total[3m]) / (
              rate(tripcoil_rejected_total[3m]) + sum without (outcome) (rate(tripcoil_calls_total[3m]))
            ) > 0.1
            and tripcoil_rejected_total != tripcoil_rejected_total offset 1m
            unless ignoring (state) tripcoil_state{state="forced_open"} > 0
          )
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.breaker }} is rejecting over 10% of its calls"

      # Counters see openings that are too brief for a scrape. Each failed probe is an opening too,
      # but no call succeeds between those of one outage.
      - alert: CircuitFlapping
        expr: >
          max by (job, breaker) (
            count_over_time((
              tripcoil_opened_total > tripcoil_opened_total offset 1m
              and ignoring (outcome)
              tripcoil_calls_total{outcome="success"} > tripcoil_calls_total{outcome="success"} offset 1m
            )[15m:1m])
          ) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.breaker }} keeps opening and closing"

      - alert: CircuitLeftInManualState
        expr: max by (job, breaker, state) (tripcoil_state{state=~"forced_open|disabled"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.breaker }} has been {{ $labels.state }} for an hour"

      - alert: BulkheadFull
        expr: >
          max by (job, breaker) (
            rate(tripcoil_rejected_total[5m]) > 0
            and ignoring (state) min_over_time(tripcoil_state{state="closed"}[5m]) > 0
            and increase(tripcoil_opened_total[5m]) == 0
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.breaker }} is closed, but rejects calls over its limit in flight"

      - alert: CallsStalled
        expr: max by (job, breaker) (tripcoil_stalled) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.breaker }} has had calls running past slow_call for 5 minutes"

      - alert: FleetSyncStale
        expr: max by (job, instance) (tripcoil_sync_age_seconds) > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is deciding without the fleet"
