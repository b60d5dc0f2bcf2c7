# promtool test rules packaging/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a limit that stays near alerts, even while its count turns into a lower bound
    interval: 1m
    input_series:
      - {series: 'pintop_limit_used{instance="n1",limit="max-qp",device="mlx5_0"}', values: '950 950 stale'}
      - {series: 'pintop_limit_used{instance="n1",limit="max-qp",device="mlx5_0",bound="at-least"}', values: '_ _ 950x30'}
      - {series: 'pintop_limit_capacity{instance="n1",limit="max-qp",device="mlx5_0"}', values: '1000x32'}
    alert_rule_test:
      - {eval_time: 1m, alertname: PintopLimitNear, exp_alerts: []}
      - eval_time: 2m
        alertname: PintopLimitNear
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, limit: max-qp, device: mlx5_0}
            exp_annotations:
              summary: max-qp is 95% used on n1, device mlx5_0
              description: '`pintop ps` on the node shows who holds it, and `pintop help max-qp` what to change.'
      - {eval_time: 30m, alertname: PintopLimitFullWithinAnHour, exp_alerts: []}

  - name: an upper bound, an unlimited or zero limit, and use under nine tenths are quiet
    interval: 1m
    input_series:
      - {series: 'pintop_limit_used{limit="max-mr",bound="at-most"}', values: '1000x20'}
      - {series: 'pintop_limit_capacity{limit="max-mr"}', values: '1000x20'}
      - {series: 'pintop_limit_used{limit="memlock"}', values: '0+1000000x20'}
      - {series: 'pintop_limit_capacity{limit="memlock"}', values: 'Inf Inf Inf Inf Inf Inf'}
      - {series: 'pintop_limit_used{limit="hugepages"}', values: '1x20'}
      - {series: 'pintop_limit_capacity{limit="hugepages"}', values: '0x20'}
      - {series: 'pintop_limit_used{limit="nofile"}', values: '890x20'}
      - {series: 'pintop_limit_capacity{limit="nofile"}', values: '1000x20'}
    alert_rule_test:
      - {eval_time: 5m, alertname: PintopLimitNear, exp_alerts: []}
      - {eval_time: 10m, alertname: PintopLimitFullWithinAnHour, exp_alerts: []}

  - name: steady growth alerts once the limit is under an hour away
    interval: 1m
    input_series:
      - {series: 'pintop_limit_used{instance="n1",limit="memlock",job_id="42"}', values: '0+10x60'}
      - {series: 'pintop_limit_capacity{instance="n1",limit="memlock",job_id="42"}', values: '1000x60'}
    alert_rule_test:
      - {eval_time: 35m, alertname: PintopLimitFullWithinAnHour, exp_alerts: []}
      - {eval_time: 50m, alertname: PintopLimitNear, exp_alerts: []}
      - eval_time: 50m
        alertname: PintopLimitFullWithinAnHour
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, limit: memlock, job_id: '42'}
            exp_annotations:
              summary: At this rate memlock is full within the hour on n1, job 42
              description: '`pintop top` on the node shows who is growing, and `pintop help memlock` what to change.'

  - name: a job's start, and a program that fills its memory, never alert
    interval: 1m
    input_series:
      - {series: 'pintop_limit_used{limit="max-qp"}', values: '0x10 200 400 600x30'}
      - {series: 'pintop_limit_capacity{limit="max-qp"}', values: '1000x42'}
      - {series: 'pintop_limit_used{limit="host-oom"}', values: '0+20x42'}
      - {series: 'pintop_limit_capacity{limit="host-oom"}', values: '1000x42'}
    promql_expr_test:
      - {eval_time: 40m, expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', exp_samples: []}
