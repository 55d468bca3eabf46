# Prometheus alert rules for tripcoil. Test them with: promtool test rules alerts.test.yml
#
# Workers that share a store all report the same numbers, so the rules take a maximum, never a sum.
groups:
  - name: tripcoil
    rules:
      # A breaker that keeps failing its probes moves between these two states.
      - alert: CircuitOpen
        expr: max by (job, breaker) (tripcoil_state{state=~"open|half_open"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.breaker }} has not closed for 2 minutes"

      # The counter sees openings that are too brief for a scrape. Failed probes count too, so a
      # breaker that is simply down is left to CircuitOpen.
      - alert: CircuitFlapping
        expr: >
          max by (job, breaker) (
            increase(tripcoil_opened_total[15m]) > 5
            and ignoring (state) tripcoil_state{state="closed"} > 0
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.breaker }} opened more than 5 times in 15 minutes"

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
          summary: "{{ $labels.breaker }} is closed, but max_concurrent is rejecting calls"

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
