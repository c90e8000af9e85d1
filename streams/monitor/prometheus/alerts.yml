# Alert rules for Freshet apps. List this file under rule_files in Prometheus.
groups:
  - name: freshet
    rules:
      - alert: FreshetBrokerUnreachable
        expr: min by (app, broker) (freshet_broker_reachable) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.app }} cannot reach broker {{ $labels.broker }}'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetbrokerunreachable
      - alert: FreshetInstanceFailed
        expr: max by (app, instance) (freshet_phase{phase="failed"}) == 1
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.app }} has failed on {{ $labels.instance }}'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetinstancefailed
      - alert: FreshetInstanceStuck
        expr: max by (app, instance) (freshet_stuck_seconds) > 60
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.app }} is stuck on {{ $labels.instance }}'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetinstancestuck
      - alert: FreshetInstanceSilent
        expr: max by (app) (freshet_instances{state="silent"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'An instance of {{ $labels.app }} is silent'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetinstancesilent
      - alert: FreshetLagGrowing
        expr: max by (app) (freshet_app_lag_records) > 1000 and max by (app) (deriv(freshet_app_lag_records[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.app }} is falling behind its input'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetlaggrowing
      - alert: FreshetWatermarkStalled
        expr: max by (app, operator) (changes(freshet_operator_watermark_seconds[10m]) == 0 and freshet_operator_holding_tasks > 0) and on (app) sum by (app) (rate(freshet_records_processed_total[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.operator }} in {{ $labels.app }} holds results, and its event time stands still'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetwatermarkstalled
      - alert: FreshetRecordsDropped
        expr: sum by (app, reason) (increase(freshet_records_dropped_total{reason=~"late|skipped|dead_lettered"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.app }} has dropped records: {{ $labels.reason }}'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetrecordsdropped
      - alert: FreshetRecoveringOften
        expr: max by (app, instance) (increase(freshet_recoveries_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.app }} keeps going back to its last commit on {{ $labels.instance }}'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetrecoveringoften
      - alert: FreshetRebalancingOften
        expr: max by (app) (increase(freshet_rebalances_total[10m])) > 3
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.app }} keeps rebalancing'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetrebalancingoften
      - alert: FreshetCommitsSlow
        expr: sum by (app, instance) (rate(freshet_commit_duration_seconds_sum[5m])) / sum by (app, instance) (rate(freshet_commit_duration_seconds_count[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Commits of {{ $labels.app }} are slow on {{ $labels.instance }}'
          runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetcommitsslow
