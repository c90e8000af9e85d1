# For promtool test rules. Each alert is quiet at first, and then fires for one series only.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'freshet_broker_reachable{app="shop",instance="a",broker="k1:9092"}', values: 1x4 0x10}
      - {series: 'freshet_broker_reachable{app="shop",instance="a",broker="k2:9092"}', values: 1 0 1x13}
    alert_rule_test:
      - {alertname: FreshetBrokerUnreachable, eval_time: 5m}
      - alertname: FreshetBrokerUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, app: 'shop', broker: 'k1:9092'}
            exp_annotations:
              summary: 'shop cannot reach broker k1:9092'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetbrokerunreachable
  - interval: 1m
    input_series:
      - {series: 'freshet_phase{app="shop",instance="a",phase="failed"}', values: 0x4 1x10}
      - {series: 'freshet_phase{app="shop",instance="a",phase="running"}', values: 1x4 0x10}
    alert_rule_test:
      - {alertname: FreshetInstanceFailed, eval_time: 4m}
      - alertname: FreshetInstanceFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, app: 'shop', instance: 'a'}
            exp_annotations:
              summary: 'shop has failed on a'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetinstancefailed
  - interval: 1m
    input_series:
      - {series: 'freshet_stuck_seconds{app="shop",instance="a"}', values: 0x4 30+60x10}
    alert_rule_test:
      - {alertname: FreshetInstanceStuck, eval_time: 5m}
      - alertname: FreshetInstanceStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, app: 'shop', instance: 'a'}
            exp_annotations:
              summary: 'shop is stuck on a'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetinstancestuck
  - interval: 1m
    input_series:
      - {series: 'freshet_instances{app="shop",instance="a",state="silent"}', values: 0 1 0 0 0 1x10}
      - {series: 'freshet_instances{app="shop",instance="a",state="live"}', values: 2x15}
    alert_rule_test:
      - {alertname: FreshetInstanceSilent, eval_time: 6m}
      - alertname: FreshetInstanceSilent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, app: 'shop'}
            exp_annotations:
              summary: 'An instance of shop is silent'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetinstancesilent
  - interval: 1m
    input_series:
      - {series: 'freshet_app_lag_records{app="shop",instance="a"}', values: 0+500x40}
      - {series: 'freshet_app_lag_records{app="catching-up",instance="a"}', values: 90000-500x40}
    alert_rule_test:
      - {alertname: FreshetLagGrowing, eval_time: 15m}
      - alertname: FreshetLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, app: 'shop'}
            exp_annotations:
              summary: 'shop is falling behind its input'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetlaggrowing
  - interval: 1m
    input_series:
      - {series: 'freshet_operator_watermark_seconds{app="shop",instance="a",node="3",operator="Count hourly"}', values: 0+60x10 600x30}
      - {series: 'freshet_operator_holding_tasks{app="shop",instance="a",node="3",operator="Count hourly"}', values: 2x40}
      - {series: 'freshet_records_processed_total{app="shop",instance="a"}', values: 0+100x40}
      - {series: 'freshet_operator_watermark_seconds{app="idle",instance="a",node="3",operator="Count hourly"}', values: 0+60x10 600x30}
      - {series: 'freshet_operator_holding_tasks{app="idle",instance="a",node="3",operator="Count hourly"}', values: 2x40}
      - {series: 'freshet_records_processed_total{app="idle",instance="a"}', values: 7x40}
    alert_rule_test:
      - {alertname: FreshetWatermarkStalled, eval_time: 20m}
      - alertname: FreshetWatermarkStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, app: 'shop', operator: 'Count hourly'}
            exp_annotations:
              summary: 'Count hourly in shop holds results, and its event time stands still'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetwatermarkstalled
  - interval: 1m
    input_series:
      - {series: 'freshet_records_dropped_total{app="shop",instance="a",reason="late"}', values: 0x4 3x10}
      - {series: 'freshet_records_dropped_total{app="shop",instance="a",reason="duplicate"}', values: 0+5x15}
    alert_rule_test:
      - {alertname: FreshetRecordsDropped, eval_time: 4m}
      - alertname: FreshetRecordsDropped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, app: 'shop', reason: 'late'}
            exp_annotations:
              summary: 'shop has dropped records: late'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetrecordsdropped
  - interval: 1m
    input_series:
      - {series: 'freshet_recoveries_total{app="shop",instance="a"}', values: 0x15 1x5 2+1x10}
    alert_rule_test:
      - {alertname: FreshetRecoveringOften, eval_time: 20m}
      - alertname: FreshetRecoveringOften
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, app: 'shop', instance: 'a'}
            exp_annotations:
              summary: 'shop keeps going back to its last commit on a'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetrecoveringoften
  - interval: 1m
    input_series:
      - {series: 'freshet_rebalances_total{app="shop",instance="a"}', values: 0+1x60}
      - {series: 'freshet_rebalances_total{app="deployed",instance="a"}', values: 0+2x10 20x50}
    alert_rule_test:
      - {alertname: FreshetRebalancingOften, eval_time: 30m}
      - alertname: FreshetRebalancingOften
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, app: 'shop'}
            exp_annotations:
              summary: 'shop keeps rebalancing'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetrebalancingoften
  - interval: 1m
    input_series:
      - {series: 'freshet_commit_duration_seconds_sum{app="shop",instance="a"}', values: 0+1x10 60+50x30}
      - {series: 'freshet_commit_duration_seconds_count{app="shop",instance="a"}', values: 0+5x41}
    alert_rule_test:
      - {alertname: FreshetCommitsSlow, eval_time: 15m}
      - alertname: FreshetCommitsSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, app: 'shop', instance: 'a'}
            exp_annotations:
              summary: 'Commits of shop are slow on a'
              runbook_url: https://github.com/freshet-go/freshet/blob/main/docs/monitoring.md#freshetcommitsslow
