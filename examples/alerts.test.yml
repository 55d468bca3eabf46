rule_files: [alerts.yml]

tests:
  - name: a breaker that stays open alerts once for all workers, and a brief opening does not
    interval: 1m
    input_series:
      - {series: 'tripcoil_state{instance="a", breaker="down", state="open"}', values: 1 0 1 0}
      - {series: 'tripcoil_state{instance="a", breaker="down", state="half_open"}', values: 0 1 0 1}
      - {series: 'tripcoil_state{instance="b", breaker="down", state="open"}', values: 1 0 1 0}
      - {series: 'tripcoil_state{instance="a", breaker="blip", state="open"}', values: 0 0 1 0}
      - {series: 'tripcoil_state{instance="a", breaker="fine", state="closed"}', values: 1x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: CircuitOpen, exp_alerts: []}
      - eval_time: 2m
        alertname: CircuitOpen
        exp_alerts:
          - exp_labels: {severity: critical, breaker: down}
            exp_annotations: {summary: down has not closed for 2 minutes}

  - name: flapping is opening often, with calls that succeed in between
    interval: 1m
    input_series:
      - {series: 'tripcoil_opened_total{breaker="flaky"}', values: 0+1x15}
      - {series: 'tripcoil_calls_total{breaker="flaky", outcome="success"}', values: 0+9x15}
      - {series: 'tripcoil_opened_total{breaker="down"}', values: 0+2x15}
      - {series: 'tripcoil_calls_total{breaker="down", outcome="success"}', values: 70x15}
      - {series: 'tripcoil_opened_total{breaker="fine"}', values: 40x15}
      - {series: 'tripcoil_calls_total{breaker="fine", outcome="success"}', values: 0+9x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: CircuitFlapping
        exp_alerts:
          - exp_labels: {severity: warning, breaker: flaky}
            exp_annotations: {summary: flaky keeps opening and closing}

  - name: a manual state alerts after an hour
    interval: 1m
    input_series:
      - {series: 'tripcoil_state{breaker="db", state="disabled"}', values: 1x60}
      - {series: 'tripcoil_state{breaker="db", state="forced_open"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 59m, alertname: CircuitLeftInManualState, exp_alerts: []}
      - eval_time: 60m
        alertname: CircuitLeftInManualState
        exp_alerts:
          - exp_labels: {severity: warning, breaker: db, state: disabled}
            exp_annotations: {summary: db has been disabled for an hour}

  - name: only a breaker that stayed closed has a full bulkhead
    interval: 1m
    input_series:
      - {series: 'tripcoil_rejected_total{breaker="busy"}', values: 0+10x10}
      - {series: 'tripcoil_opened_total{breaker="busy"}', values: 0x10}
      - {series: 'tripcoil_state{breaker="busy", state="closed"}', values: 1x10}
      - {series: 'tripcoil_rejected_total{breaker="forced"}', values: 0+10x10}
      - {series: 'tripcoil_opened_total{breaker="forced"}', values: 0x10}
      - {series: 'tripcoil_state{breaker="forced", state="closed"}', values: 0x10}
      - {series: 'tripcoil_rejected_total{breaker="flaky"}', values: 0+10x10}
      - {series: 'tripcoil_opened_total{breaker="flaky"}', values: 0+1x10}
      - {series: 'tripcoil_state{breaker="flaky", state="closed"}', values: 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: BulkheadFull
        exp_alerts:
          - exp_labels: {severity: warning, breaker: busy}
            exp_annotations: {summary: "busy is closed, but rejects calls over its limit in flight"}

  - name: stalled calls and a silent agent alert when they last
    interval: 1m
    input_series:
      - {series: 'tripcoil_stalled{breaker="stuck"}', values: 3x5}
      - {series: 'tripcoil_stalled{breaker="fine"}', values: 0 1 0 0 0 1}
      - {series: 'tripcoil_sync_age_seconds{instance="a", breaker="db"}', values: 0+60x5}
      - {series: 'tripcoil_sync_age_seconds{instance="b", breaker="db"}', values: 0.2x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: CallsStalled
        exp_alerts:
          - exp_labels: {severity: warning, breaker: stuck}
            exp_annotations: {summary: stuck has had calls running past slow_call for 5 minutes}
      - eval_time: 5m
        alertname: FleetSyncStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a is deciding without the fleet}
